"""The cache of `torch.utils.cpp_extension`: one ninja folder for each extension."""
