// What a kernel library knows of its model. The compiler prints these tables as C, after the text
// of this file, and the code in this folder replays them.

#ifndef TENSORMEND_RUNTIME_HOST_TABLES_H
#define TENSORMEND_RUNTIME_HOST_TABLES_H

// NOLINTBEGIN(performance-enum-size, modernize-avoid-c-arrays): it is C too.

/// The first five are those of a plan's `Memory`.
enum TmMemory { kTmArena, kTmEmbedded, kTmDerived, kTmTemporary, kTmScratch, kTmInput, kTmOutput };

// Each `int` that stands for a size is the number of a register, as in a plan's `Sizing`.

struct TmBuffer {
  enum TmMemory memory;
  int offset;        ///< For an input or an output, its own number instead.
  const void* data;  ///< Of one that is embedded.
};

/// A call of a kernel, or without one a check that the first buffer has only indices into a table.
struct TmLaunch {
  void (*kernel)(void* const* buffers, const long* extents, long begin, long end, long worker);
  const long* buffers;
  long buffer_count;
  /// A kernel's extents and its symbols. For a check: the indices' shape, the bytes of each, and
  /// the table's rows.
  const int* sizes;
  long size_count;
  long rank;  ///< How many of those are extents.
};

struct TmTensor {
  const int* extents;
  long rank;
  const int* elements;  ///< If they are sizes.
  long element_count;
};

struct TmProgram {
  const long* registers;
  long register_count;
  long symbol_count;
  const int* instructions;  ///< Four numbers for each.
  long instruction_words;
  const struct TmTensor* inputs;
  const struct TmTensor* outputs;
  const struct TmBuffer* buffers;
  long buffer_count;
  const struct TmLaunch* derivations;
  long derivation_count;
  const struct TmLaunch* launches;
  long launch_count;
  const long* results;  ///< The buffer of each output.
  const long* watched;  ///< The buffers of the statistics that must be under `finite_bound`.
  long watched_count;
  int arena_bytes;
  int scratch_bytes;
  long derived_bytes;
  long temporary_bytes;
};

struct TmPort {
  int type;
  int element_bytes;
  int is_weight;
  unsigned long checksum;  ///< Of a weight.
};

/// One operator of the library.
struct TmPart {
  const char* name;
  const struct TmPort* inputs;
  long input_count;
  const struct TmPort* outputs;
  long output_count;
  /// The first that takes the inputs' shapes runs, and the next if one of its guards fails.
  const struct TmProgram* programs;
  long program_count;
  /// Of a dynamic part, and else null: the operator that says whether a program takes the same
  /// inputs. The part then has a further input for each output, which it passes on if none does.
  const char* question;
  /// The operator that reads the part's first output and does nothing. ONNX Runtime tests the
  /// terminate flag of `RunOptions` only before a node, and gives a custom operator no access to
  /// it.
  const char* checkpoint;
};

/// All parts for one instruction set. The counts are the largest that a program has.
struct TmVersion {
  long lanes;
  int needs_vnni;
  const struct TmPart* parts;
  long part_count;
  long buffer_count;
  long register_count;
  long port_count;
};

/// The main graph, or the body of an If or a Loop.
struct TmGraph {
  const char* domain;
  const struct TmVersion* versions;  ///< The best first.
  long version_count;
  float finite_bound;
  int is_body;
};

// NOLINTEND(performance-enum-size, modernize-avoid-c-arrays)

#endif
