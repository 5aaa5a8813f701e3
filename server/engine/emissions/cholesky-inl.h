// Factorises part of a matrix, in each lane. Compiled once per Highway target.
#if defined(VITERBI_ENGINE_CHOLESKY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef VITERBI_ENGINE_CHOLESKY_INL_H_
#undef VITERBI_ENGINE_CHOLESKY_INL_H_
#else
#define VITERBI_ENGINE_CHOLESKY_INL_H_
#endif

#include "server/engine/numeric/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace viterbi::engine::HWY_NAMESPACE {

// The entries of a lower triangle, which is stored row by row.
constexpr size_t Triangle(size_t rows) { return rows * (rows + 1) / 2; }

// The Cholesky factor L of some rows and columns of a positive definite matrix. Each lane chooses
// its own. One that only other lanes chose adds exact zeros, so lanes never affect each other.
class PartialCholesky {
 public:
  // The vectors of `memory`.
  static size_t Temporaries(size_t columns) { return Triangle(columns) + columns; }

  // entry(i) is from the matrix's lower triangle, and chosen(column) is a Mask.
  template <class Entry, class Chosen>
  HWY_INLINE PartialCholesky(int columns, const Entry& entry, const Chosen& chosen, Vec* memory)
      : factor_(memory), columns_(reinterpret_cast<int*>(memory + Triangle(columns))) {
    for (int column = 0; column < columns; ++column) {
      const Mask wanted = chosen(column);
      if (!Any(wanted)) continue;
      Vec* own = Row(size_);
      const Vec diagonal = entry(Triangle(column) + column);
      Vec pivot = diagonal;
      for (int earlier = 0; earlier < size_; ++earlier) {
        own[earlier] = Eliminate(entry(Triangle(column) + columns_[earlier]), earlier, own);
        pivot = hn::NegMulAdd(own[earlier], own[earlier], pivot);
      }
      pivot = hn::Max(pivot, diagonal * Splat(1e-15));
      own[size_] = hn::IfThenElseZero(wanted, Splat(1) / hn::Sqrt(pivot));
      log_determinant_ = log_determinant_ + hn::IfThenElseZero(wanted, LogOf(pivot));
      columns_[size_++] = column;
    }
  }

  // The columns that any lane chose.
  int size() const { return size_; }
  int column(int index) const { return columns_[index]; }
  HWY_INLINE Vec log_determinant() const { return log_determinant_; }

  // x = L⁻¹ x and x = L⁻ᵀ x, for size() finite entries. Those that a lane did not choose become 0.
  HWY_INLINE void Solve(Vec* x) const {
    for (int row = 0; row < size_; ++row) x[row] = Eliminate(x[row], row, x);
  }
  HWY_INLINE void SolveTransposed(Vec* x) const {
    for (int row = size_ - 1; row >= 0; --row) {
      const Vec* own = Row(row);
      x[row] = x[row] * own[row];
      for (int i = 0; i < row; ++i) x[i] = hn::NegMulAdd(own[i], x[row], x[i]);
    }
  }

 private:
  // Ends in the reciprocal of L's diagonal, or 0 in the lanes that did not choose it.
  Vec* Row(int row) const { return factor_ + Triangle(row); }

  // A step of forward substitution.
  HWY_INLINE Vec Eliminate(Vec value, int row, const Vec* solved) const {
    const Vec* own = Row(row);
    for (int i = 0; i < row; ++i) value = hn::NegMulAdd(solved[i], own[i], value);
    return value * own[row];
  }

  Vec* factor_;
  int* columns_;
  int size_ = 0;
  Vec log_determinant_ = Splat(0);
};

}  // namespace viterbi::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
