#pragma once

#include "onnx_io/import.h"
#include "optimizer/reference/test_inputs.h"

namespace tensormend {

/// A dynamic model at a few sizes.
struct Survey {
  std::shared_ptr<const onnx_io::Sightings> sightings;  ///< Null if the model does not run.
  /// For each named feed on which it runs, the same with that feed's sizes as the typical ones.
  std::vector<std::pair<Feed, std::shared_ptr<const onnx_io::Sightings>>> named;
  std::vector<Feed> other_feeds;  ///< At which it does, the named ones first.
};

/// Runs the model on `typical`, on `named`, and at other sizes until each of its inputs' symbols
/// has varied apart from the others. A symbol at no other value of which it runs counts as a
/// constant. If there are `others`, those are its other sizes.
Survey survey(const onnx_io::Model& model, const OnnxRuntime& runtime, const Feed& typical,
              std::span<const Feed> named, const Deadline& deadline,
              std::span<const Feed> others = {});

/// The feeds of the options' further sizes, or else a decoder's `decoding_step`.
std::vector<Feed> named_feeds(const onnx_io::Model& model, const Feed& typical,
                              const Options& options);

/// A decoder reads its prompt once, and then takes one token at a time. So if the model has token
/// ids first, and a past of another length among its floats, this is `feed` for one new token.
std::optional<Feed> decoding_step(const onnx_io::Model& model, const Feed& feed);

/// The data of `to`, at the sizes that lie `share` of the way to its own on a logarithmic scale.
Feed feed_between(const Feed& from, Feed to, double share);

}  // namespace tensormend
