// A parallel sample sort: splitters cut the values into buckets, which are sorted one by one.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "base/random.h"
#include "platform/threads.h"

namespace rnnfast {

// Writes the values to `sorted` in rising order. They must be distinct, or buckets may be uneven.
template <class Value>
void parallel_sort(std::span<const Value> values, Value* sorted) {
  constexpr Index kBucketSize = 4096;
  constexpr Index kMaxBuckets = 4096;
  constexpr Index kSamplesPerBucket = 8;
  constexpr Index kMaxChunks = 128;
  constexpr Index kWorkPerValue = 64 * kElementWork;
  const Index count = std::ssize(values);
  const Index buckets = std::clamp<Index>(count / kBucketSize, 1, kMaxBuckets);
  const Index chunks = std::min(buckets, kMaxChunks);

  std::vector<Value> splitters;
  for (Index index = 0; buckets > 1 && index < buckets * kSamplesPerBucket; ++index) {
    splitters.push_back(values[fold_in(0, index) % count]);
  }
  std::ranges::sort(splitters);
  for (Index index = 1; index < buckets; ++index) {
    splitters[index - 1] = splitters[index * kSamplesPerBucket];
  }
  splitters.resize(buckets - 1);

  // `starts` first counts each chunk's values in each bucket, and then says where they go.
  std::vector<std::uint16_t> bucket_of(count);
  std::vector<Index> starts(chunks * buckets);
  const auto for_each_value = [&](const auto& body) {
    parallel_for(chunks, count / chunks * kWorkPerValue, [&](Index chunk) {
      const Range range = even_share(count, chunk, chunks);
      for (Index index = range.begin; index < range.end; ++index)
        body(index, &starts[chunk * buckets]);
    });
  };
  for_each_value([&](Index index, Index* counts) {
    bucket_of[index] = std::ranges::upper_bound(splitters, values[index]) - splitters.begin();
    ++counts[bucket_of[index]];
  });
  std::vector<Index> ends{0};
  for (Index bucket = 0; bucket < buckets; ++bucket) {
    Index end = ends.back();
    for (Index chunk = 0; chunk < chunks; ++chunk)
      end += std::exchange(starts[chunk * buckets + bucket], end);
    ends.push_back(end);
  }
  for_each_value(
      [&](Index index, Index* next) { sorted[next[bucket_of[index]]++] = values[index]; });
  parallel_for(buckets, count / buckets * kWorkPerValue,
               [&](Index bucket) { std::sort(sorted + ends[bucket], sorted + ends[bucket + 1]); });
}

}  // namespace rnnfast
