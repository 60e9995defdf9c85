"""Run in a child, since a sick driver can hang or crash its caller. Prints what NVML says."""

import sys


def describe() -> dict[str, object]:
    import pynvml

    def text(value: str | bytes) -> str:
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    devices: list[tuple[str, str, str]] = []
    try:
        pynvml.nvmlInit()
        driver = text(pynvml.nvmlSystemGetDriverVersion())
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                device = pynvml.nvmlDeviceGetHandleByIndex(index)
                major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(device)
                name, uuid = pynvml.nvmlDeviceGetName(device), pynvml.nvmlDeviceGetUUID(device)
                devices.append((f"sm_{major}{minor}", text(name), text(uuid)))
            except pynvml.NVMLError as error:
                # Any other error passes, since a scheduler may deny us the devices of other jobs.
                if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
                    raise
    except pynvml.NVMLError as error:
        return {"error": error.value}
    return {"driver": driver, "devices": devices}


if __name__ == "__main__":
    del sys.path[0]
    sys.path.append(sys.argv[1])  # where the parent found pynvml
    print("abicheck-says", ascii(describe()))
