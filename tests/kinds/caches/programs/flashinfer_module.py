"""A job that builds and loads one of FlashInfer's own modules."""

from flashinfer.jit.quantization import gen_quantization_module

print("result", callable(gen_quantization_module().build_and_load().packbits))
