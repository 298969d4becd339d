// A consumer warp's end of the ring of stages.
#pragma once

#include "kernels/device/pipeline/ring.cuh"
#include "kernels/device/ptx/wgmma.cuh"

namespace kiln::hopper {

template <class C>
class StageReader {
 public:
  using G = Geometry<C>;

  KILN_DEVICE StageReader(Shared<C>& shared, int warp)
      : shared(shared),
        row(G::WarpRow(warp)),
        left_(G::Left(shared.stages[0]), G::WarpgroupRow(warp)),
        right_(G::Right(shared.stages[0]), 0) {}

  KILN_DEVICE Ticket NextTicket() {
    shared.full[cursor_.stage].Wait(cursor_.parity);
    next_is_full_ = true;
    return shared.tickets[cursor_.stage];
  }

  // Returns the next stage once it is full.
  KILN_DEVICE int Await() {
    const int stage = cursor_.stage;
    if (!next_is_full_) shared.full[stage].Wait(cursor_.parity);
    next_is_full_ = false;
    cursor_.Advance();
    return stage;
  }

  // Asks while there is other work to do, which usually spares Await its round trip.
  KILN_DEVICE void LookAhead() { next_is_full_ = shared.full[cursor_.stage].Test(cursor_.parity); }

  // Hands a stage back to every block that fills it.
  KILN_DEVICE void Release(int stage) {
    using R = Roles<C>;
    if constexpr (R::kTeamSize > 1) {
      if (Lane() < R::kTeamSize) shared.empty[stage].ArriveAt(R::RankOf(R::Team(), Lane()));
    } else {
      if (Lane() == 0) shared.empty[stage].Arrive();
    }
  }

  // This warpgroup's left rows, and the right rows from `first` on.
  KILN_DEVICE auto Left(int stage) const { return left_.In(stage, sizeof(Stage<C>), 0); }
  KILN_DEVICE auto Right(int stage, int first = 0) const {
    return right_.In(stage, sizeof(Stage<C>), first);
  }

  Shared<C>& shared;
  const int row;  // This warp's first left row.

 private:
  const decltype(wgmma::Descriptor(G::Left(shared.stages[0]), 0)) left_;
  const decltype(wgmma::Descriptor(G::Right(shared.stages[0]), 0)) right_;
  Cursor<C> cursor_;
  bool next_is_full_ = false;
};

}  // namespace kiln::hopper
