// Writes a folder of jobs for each item of scripts/gpu-check, in its order: the shared cases, the
// case studies of PET (Wang et al., OSDI 2021) with their corrected mutants, and whole models.
//
// Usage: tensormend-gpu-check-jobs DESCRIPTION FOLDER [--quick | MODEL.onnx...]

#include <algorithm>
#include <map>
#include <ranges>

#include "compiler/frontend/from_program.h"
#include "corrector/correct.h"
#include "mltp/build.h"
#include "mltp/verify/verify.h"
#include "mutant_generator/generator.h"
#include "onnx_io/read.h"
#include "optimizer/targets/native/variants.h"
#include "runtime/jobs/folder.h"
#include "runtime/ort/feed.h"
#include "tests/support/gpu_cases.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

using namespace native;

struct Study {
  std::string name;
  Tensor program;
  std::vector<Mutant> mutants;
};

Tensor same_conv(const Tensor& x, const std::string& name, int64_t filters, int64_t side,
                 int64_t dilation = 1) {
  const Shape pads(2, side / 2 * dilation);
  return make(Conv{{.dilations = {dilation, dilation}, .before = pads, .after = pads}},
              {x, weight(name, {filters, x->shape[1], side, side})});
}

Study lone(std::string name, const Tensor& program) {
  return {std::move(name), program, generate_mutants(program, std::vector<std::string>{"slabs"})};
}

/// No family takes siblings, so they are merged as the exact rule does it.
Study siblings() {
  const Tensor x = input("x", {1, 768, 18, 18});
  std::vector<Tensor> parts;
  std::vector<Tensor> weights;
  for (const int64_t filters : {192, 160, 160, 192}) {
    parts.push_back(same_conv(x, fmt::format("w{}", parts.size()), filters, 1));
    weights.push_back(parts.back()->operands[1]);
  }
  const Mutant merged{"merge", "one convolution", make(Conv{}, {x, make(Concat{0}, weights)})};
  Study study = lone("four 1x1 on 768 at 18x18", merged.program);
  study.program = make(Concat{1}, parts);
  study.mutants.push_back(merged);
  return study;
}

std::vector<Study> studies() {
  Tensor tail = input("x", {1, 64, 96, 96});
  for (const char* name : {"w1", "w2"}) {
    const int64_t side = 2 * tail->shape[2];
    tail = depth_to_space(same_conv(tail, name, 256, 3), {2, 2}, {side, side}, {0, 0});
  }
  return {lone("dilated 3x3, 512 to 256 at 14x14",
               same_conv(input("x", {1, 512, 14, 14}), "w", 256, 3, 2)),
          lone("5x5, 48 to 64 at 38x38", same_conv(input("x", {1, 48, 38, 38}), "w", 64, 5)),
          siblings(), lone("edsr_tail", same_conv(tail, "w3", 3, 3))};
}

/// Of each family the likeliest that is right everywhere, and the likeliest that is corrected.
std::vector<std::pair<std::string, Tensor>> contenders(Study study, const Rates& rates) {
  constexpr int kTriesInAFamily = 12;
  constexpr double kHopeless = 3;
  const auto cost = [&](const Mutant& mutant) { return estimate(rates, mutant.program); };
  std::ranges::stable_sort(study.mutants, {}, cost);
  std::map<std::pair<std::string_view, bool>, std::pair<std::string, Tensor>> best;
  for (std::map<std::string_view, int> tries; const Mutant& mutant : study.mutants) {
    if (++tries[mutant.family] > kTriesInAFamily ||
        cost(mutant) > kHopeless * estimate(rates, study.program))
      continue;
    const Verdict verdict = verify(study.program, mutant.program);
    if (best.contains({mutant.family, verdict.equal()})) continue;
    const Tensor program = correct(study.program, mutant.program, verdict.wrong).program;
    if (program == study.program || !verify(study.program, program).equal()) continue;
    best[{mutant.family, verdict.equal()}] = {
        fmt::format("{}, {}{}", mutant.family, mutant.parameters,
                    verdict.equal() ? "" : ", corrected"),
        program};
  }
  return {std::from_range, std::views::values(best)};
}

/// Its first numbers over and over. They keep all their bits, and the bundle stays small.
Array periodic(const Array& array) {
  constexpr int64_t kPeriod = 1021;
  return Array::generate(array.type, array.shape,
                         [&](int64_t i) { return array.at(i % kPeriod) / 1.1; });
}

GpuCase case_of(const std::string& name, const Tensor& program, const Feed& feed,
                const Array& result) {
  return {name,
          graph_of(program),
          [&feed](const Tensor& constant) { return evaluated(constant, feed); },
          feed,
          {result}};
}

GpuCase case_of(const std::filesystem::path& file) {
  onnx_io::Model model = onnx_io::read_model(file);
  for (onnx_io::StoredTensor& tensor : model.graph.initializers) {
    if (tensor.array.type == ElementType::Float && tensor.array.shape.size() > 1)
      tensor = {.name = tensor.name, .array = periodic(tensor.array)};
  }
  std::optional<GpuCase> made =
      model_case(file.stem(), onnx_io::import_model(model), random_feed(model, 0));
  if (!made) throw InputError("{} has an operator without a kernel", file.string());
  return std::move(*made);
}

class Writer {
 public:
  Writer(const char* description, std::filesystem::path root)
      : strict_(cuda_backend(false, description)),
        rough_(cuda_backend(true, description)),
        root_(std::move(root)) {}

  void add_case(const GpuCase& given) {
    Item item = start("case");
    for (const Plan& plan : given.plans(strict_))
      item.add({.kind = "check", .label = given.name + "\t", .rules = {.seconds = 0}}, plan, given);
    item.folder.write(item.list);
  }

  void add_study(const Study& study) {
    Feed feed;
    for (const Tensor& variable : variables_of(study.program))
      feed[variable->variable()->name] = periodic(evaluated(variable));
    const Array expected = evaluated(study.program, feed);
    std::vector cases{case_of("original", study.program, feed, expected)};
    for (const auto& [name, program] : contenders(study, strict_.rates))
      cases.push_back(case_of(name, program, feed, expected));
    add_trials("study", study.name, cases);
  }

  void add_model(const GpuCase& model) { add_trials("model", model.name, {&model, 1}); }

 private:
  struct Item {
    void add(Job job, const Plan& plan, const GpuCase& given) {
      job.subject = {.low = list.jobs.size()};
      job.plans = {folder.add(plan)};
      for (const Port& port : plan.inputs)
        job.inputs.push_back(folder.add(given.inputs.at(port.name)));
      for (const Array& output : given.outputs) job.outputs.push_back(folder.add(output));
      list.jobs.push_back(std::move(job));
    }

    JobFolder folder;
    JobList list{"cuda"};
  };

  Item start(std::string_view kind) {
    const std::filesystem::path path = root_ / fmt::format("{:03}-{}", count_++, kind);
    create_directory(path);
    return {JobFolder(path)};
  }

  /// In float32 and in TF32: each variant is timed, and the fastest are checked and raced as a
  /// plan.
  void add_trials(std::string_view kind, const std::string& title, std::span<const GpuCase> cases) {
    for (const Backend* backend : {&strict_, &rough_}) {
      Item item = start(kind);
      for (const GpuCase& given : cases) {
        LoweredModule lowered = lower_graph(given.graph, *backend, Variants::All);
        drop_hopeless_variants(lowered);
        const VariantTrial trial(
            lowered, {std::from_range, std::views::transform(lowered.tasks, &Task::signature)});
        lowered.tasks = {{.variants = {trial.launches}}};
        item.add({.kind = "best",
                  .label = fmt::format("{}{}\t{}", title, backend == &rough_ ? ", TF32" : "",
                                       given.name),
                  .weights = kind == "study" ? Weights::Cold : Weights::Warm,
                  .rules = {.seconds = 0.3},
                  .entries = trial.entries},
                 make_plan(*backend, lowered, given.constants), given);
      }
      item.folder.write(item.list);
    }
  }

  /// A generated kernel cannot beat the library on a large product, and has its own copy of
  /// weights.
  static void drop_hopeless_variants(LoweredModule& lowered) {
    constexpr double kLarge = 2e7;
    for (Task& task : lowered.tasks) {
      const auto is_large = [](const Launch& launch) { return launch.multiply_adds > kLarge; };
      if (calls_library(task.variants.front()) &&
          std::ranges::any_of(task.variants.front(), is_large))
        std::erase_if(task.variants, std::not_fn(calls_library));
    }
  }

  Backend strict_;
  Backend rough_;  // with TF32
  std::filesystem::path root_;
  int count_ = 0;
};

}  // namespace
}  // namespace tensormend::test

int main(int argc, char** argv) try {
  using namespace tensormend;
  using namespace test;
  if (argc < 3) throw InputError("give a GPU's description and a folder");
  Writer writer(argv[1], argv[2]);
  const bool quick = argc > 3 && std::string_view(argv[3]) == "--quick";
  for (const GpuCase& given : telling_cases()) writer.add_case(given);
  if (quick) {
    writer.add_study({"a small 3x3", same_conv(input("x", {1, 8, 6, 6}), "w", 8, 3)});
    return 0;
  }
  for (const GpuCase& given :
       chain(convolution_cases(), matmul_cases(), kernel_cases(), operator_cases()))
    writer.add_case(given);
  for (const Study& study : studies()) writer.add_study(study);
  for (int i = 3; i < argc; ++i) writer.add_model(case_of(argv[i]));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
