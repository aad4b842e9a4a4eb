// Objects that are dear to make, kept between uses.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

namespace bytemill {

// Each thread looks in a slot of its own first. So it gets back what it last used, which is still in its
// core's cache, and threads do not write to one cache line. There is no lock for a fork to leave locked.
template <class T>
class Spares {
 public:
  explicit Spares(size_t most) : slots_(most) {}
  ~Spares() {
    for (Slot& slot : slots_) delete slot.kept.load();
  }

  // Null if there is none.
  std::unique_ptr<T> take() {
    for (size_t tried = 0; tried < slots_.size(); ++tried) {
      std::atomic<T*>& kept = slot(tried);
      if (!kept.load(std::memory_order_relaxed)) continue;
      if (T* found = kept.exchange(nullptr)) return std::unique_ptr<T>(found);
    }
    return nullptr;
  }

  // Takes the object, unless every slot is full.
  void keep(std::unique_ptr<T>& object) {
    for (size_t tried = 0; object && tried < slots_.size(); ++tried) {
      T* empty = nullptr;
      if (slot(tried).compare_exchange_strong(empty, object.get())) object.release();
    }
  }

  // Lends each object that is not in use to `visit`, which must not throw.
  void each(auto visit) {
    for (Slot& slot : slots_) {
      std::unique_ptr<T> object(slot.kept.exchange(nullptr));
      if (!object) continue;
      visit(*object);
      if (T* empty = nullptr; slot.kept.compare_exchange_strong(empty, object.get())) object.release();
    }
  }

 private:
  struct alignas(64) Slot {
    std::atomic<T*> kept = nullptr;
  };

  std::atomic<T*>& slot(size_t after_own) {
    static std::atomic<uint32_t> threads = 0;
    thread_local uint32_t own = 0;
    if (own == 0) own = ++threads;
    return slots_[uint32_t(own + after_own) % uint32_t(slots_.size())].kept;
  }

  std::vector<Slot> slots_;
};

}  // namespace bytemill
