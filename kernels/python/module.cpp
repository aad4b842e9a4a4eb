// bytemill._kernels, the one extension module. _kernels.pyi describes it.
#include "python/glue.hpp"

NB_MODULE(_kernels, module) {
  using namespace bytemill;
  nb::set_leak_warnings(false);  // A tokenizer may well be alive when Python exits.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const LimitError& error) {
      set_error("Error", error.what());
    } catch (const UnknownLetter& error) {
      set_unknown_letter({0, 0}, error.letter);
    }
  });
  bind_tables(module);
  bind_models(module);
  bind_decoder(module);
  bind_encoder(module);
  bind_chunks(module);
  bind_gpu(module);
  bind_mixing(module);
  bind_prefixes(module);
  bind_records(module);
  bind_trainer(module);
  bind_vocabulary(module);
}
