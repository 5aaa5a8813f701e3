#include "server/service/parse.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include <algorithm>

#include "server/service/unknown_fields.h"

namespace viterbi::service {
namespace {

// Hands out the pieces, at most 64 KiB at a time. Before each but the first it asks whether to go
// on, and says how many pieces are finished.
class PieceReader final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  using MayGoOn = std::function<bool(size_t finished_pieces)>;

  PieceReader(std::span<const std::string_view> pieces, MayGoOn may_go_on)
      : pieces_(pieces), may_go_on_(std::move(may_go_on)) {}

  bool Next(const void** data, int* size) override {
    constexpr size_t kMostBytes = size_t{64} << 10;
    for (; index_ < pieces_.size() && offset_ == pieces_[index_].size(); offset_ = 0) ++index_;
    if (index_ == pieces_.size() || (read_ > 0 && !may_go_on_(index_))) return false;
    *data = pieces_[index_].data() + offset_;
    *size = static_cast<int>(std::min(pieces_[index_].size() - offset_, kMostBytes));
    offset_ += *size;
    read_ += *size;
    return true;
  }

  void BackUp(int count) override {
    offset_ -= count;
    read_ -= count;
  }

  bool Skip(int count) override {
    const void* data = nullptr;
    for (int size = 0; count > 0; count -= size) {
      if (!Next(&data, &size)) return false;
    }
    BackUp(-count);
    return true;
  }

  int64_t ByteCount() const override { return read_; }

 private:
  std::span<const std::string_view> pieces_;
  MayGoOn may_go_on_;
  size_t index_ = 0;
  size_t offset_ = 0;
  int64_t read_ = 0;
};

}  // namespace

absl::Status Parse(std::span<const std::string_view> pieces,
                   const std::function<void(size_t)>& free_piece,
                   google::protobuf::Message& message, Reservation& memory,
                   const scheduler::Work& work) {
  size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  const auto& type = *message.GetDescriptor();
  // Health and reflection are standards that may grow, and their requests are tiny.
  if (type.file()->package() == "viterbi.v1") {
    PieceReader reader(pieces, [](size_t /*finished_pieces*/) { return true; });
    VITERBI_RETURN_IF_ERROR(CheckFieldsAreKnown(reader, static_cast<int>(size), type));
  }

  // The text of strings is not on the arena, and a long one is copied as it grows.
  VITERBI_RETURN_IF_ERROR(memory.Resize(2 * size));
  const google::protobuf::Arena& arena = *message.GetArena();
  absl::Status status;
  size_t freed = 0;
  const auto may_go_on = [&](size_t finished_pieces) {
    while (freed < finished_pieces) free_piece(freed++);
    status = memory.Resize(2 * size + arena.SpaceAllocated());
    status.Update(work.status());
    return status.ok();
  };
  PieceReader reader(pieces, std::cref(may_go_on));
  const bool parsed = message.ParseFromBoundedZeroCopyStream(&reader, static_cast<int>(size));
  VITERBI_RETURN_IF_ERROR(status);
  if (!parsed) return Malformed(type);
  return memory.Resize(size + arena.SpaceAllocated());
}

}  // namespace viterbi::service
