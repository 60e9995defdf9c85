"""Decides which live checks to run on this machine, or on this rank's share of its GPUs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from abicheck.diagnose import gpu_arch
from abicheck.diagnose.scene import Scene
from abicheck.diagnose.verdict import Judge
from abicheck.findings import Check, Evidence, Finding, Fix, Report
from abicheck.knowledge import cuda_errors
from abicheck.knowledge.architectures import Sm
from abicheck.knowledge.packages import PROBED
from abicheck.machine.disk import this_machine
from abicheck.machine.runtime import Gpu
from abicheck.probe import child, extension, multi_gpu, verdicts
from abicheck.probe.child import Result
from abicheck.probe.devices import Claims, Device
from abicheck.probe.session import Session
from abicheck.scanning.advised import advised

_ATTENTION_BACKENDS = ("flash", "efficient", "cudnn", "math")
_EXTENSION_CHECKS = ("kernel-launch", "launch-limits", "memcpy-arguments")
_ONLY_WITH_OTHER_RANKS = ("gloo",)
_DEVICES_AT_ONCE = 8
_ROCM_FIX = Fix("see that the amdgpu driver is loaded, and that this user can open /dev/kfd")


class LocalProbe(Session):
    """`report` can be called while `run` is still going, and gives what is known so far."""

    def run(self) -> None:
        """Run every check.

        Two children never have the same GPU open at once, because exclusive-process mode forbids
        that.
        """
        self._count_devices()
        claims = Claims(self.devices, self.team.tally if self.team else None)
        mine = claims.take_one(self.team.local_rank) if self.team else claims.take_the_rest()
        devices = self._check_driver(mine)
        build = self._check_host()
        # Wait here, so that every rank has one GPU before any rank takes a second.
        self.all_agree("claimed", True)
        rest = claims.take_the_rest()
        devices += self._check_driver(rest)
        if self.devices and not (mine or rest):
            self.why_skipped = "other ranks check this rank's GPUs"
        has_torch = self.passed("torch-import")
        torch = self.scene.runtime.torch
        if devices and not (has_torch and torch and (torch.cuda or torch.hip)):
            self.why_skipped = "this torch is CPU-only" if has_torch else "no working torch"
            devices = []
        with ThreadPoolExecutor(_DEVICES_AT_ONCE) as pool:
            list(pool.map(lambda device: self._check_device(device, build), devices))
        working = [device for device in devices if self.passed("torch-kernel", device)]
        self._keep_reason_for_skipping(devices, "torch-kernel")
        claims.mark_working(working)
        self.all_agree("checked", True)  # Wait until every rank has checked its GPUs.
        if working:
            multi_gpu.peer_copies(self, claims.take_the_peers())
        multi_gpu.all_reduce(self, working)
        if self.team and self.team.all_agree("gloo", has_torch):
            self.results += multi_gpu.collective(self, "gloo", [None], {})

    def report(self) -> Report:
        results = list(self.results)
        unexplained = [r for r in results if r.name not in self.explained]
        findings = verdicts.merged([*self.findings, *verdicts.findings_of(unexplained)])
        missing = set(verdicts.CHECKS) - {result.name for result in results}
        missing -= set() if self.team else set(_ONLY_WITH_OTHER_RANKS)
        missing -= set(PROBED) - set(self._packages())
        results += [Result(name, "skipped", self.why_skipped) for name in missing]
        places = ("" if r.device is None else f"device {r.device}" for r in results)
        checks = verdicts.summary(zip(places, (Check(*r[:3]) for r in results), strict=True))
        report = Report(self.scene.runtime.summary(), findings=findings, checks=checks)
        return advised(report, self.scene)

    def _count_devices(self) -> None:
        found = self.ask("rocm" if self._is_rocm else "driver", "driver")[-1]
        if found.result == "skipped" or found.cuda_error == cuda_errors.NO_DEVICE:
            self._report_no_gpu(found)
            self.results.append(found._replace(result="skipped", detail=self.why_skipped))
            return
        self.results.append(found)
        self.why_skipped = "an earlier check failed"
        if found.result == "passed":
            self.devices = [Device(**fields) for fields in self.facts["devices"]]
        elif self._is_rocm:  # the usual findings give advice about NVIDIA's driver
            self.explained.add("driver")
            evidence = (Evidence("driver", found.detail),)
            self.findings.append(
                Finding("driver/not-working", "ROCm does not start", "error", evidence, _ROCM_FIX)
            )

    def _check_driver(self, devices: list[int]) -> list[int]:
        """Check the driver by itself on each device, and return the devices on which it works."""
        if self._is_rocm:
            for name in ("driver-copy", "driver-launch"):
                self.results += [Result(name, "skipped", "only for NVIDIA", n) for n in devices]
            return list(devices)
        with ThreadPoolExecutor(_DEVICES_AT_ONCE) as pool:
            list(pool.map(lambda n: self.record("driver", "driver-copy", device=n), devices))
        self._keep_reason_for_skipping(devices, "driver-copy", "driver-launch")
        return [device for device in devices if self.passed("driver-launch", device)]

    def _keep_reason_for_skipping(self, devices: list[int], *gates: str) -> None:
        """Give later checks the reason for which these were skipped, if none of them failed."""
        stopped = [
            result
            for result in self.results
            if result.name in gates and result.device in devices and result.result != "passed"
        ]
        if stopped and all(result.result == "skipped" for result in stopped):
            self.why_skipped = stopped[0].detail

    def _report_no_gpu(self, found: Result) -> None:
        self.why_skipped = found.detail if found.result == "skipped" else "no GPU is visible"
        required = self.settings.require_gpu
        if found.result == "failed":
            (finding,) = verdicts.findings_of([found])
            self.findings.append(finding if required else finding.as_note())
        elif required and self._is_rocm:
            message = f"a GPU is required, but there is none to use: {found.detail}"
            self.findings.append(Finding("driver/no-device", message, fix=_ROCM_FIX))
        elif required:
            fix = Fix("install the driver; give a container `--gpus all`")
            message = "a GPU is required, but there is no NVIDIA driver"
            self.findings.append(Finding("driver/not-installed", message, fix=fix))

    def _scene_to_build_for(self) -> Scene:
        """Use the GPUs that the driver lists, since NVML cannot tell which ones are visible."""
        runtime = self.scene.runtime
        gpus = tuple(Gpu(chip, d.name) for d in self.devices if (chip := Sm.parse(d.architecture)))
        if not gpus or {g.architecture for g in gpus} == {g.architecture for g in runtime.gpus}:
            return self.scene
        return Scene(this_machine(replace(runtime, gpus=gpus)), self.scene.kinds)

    def _check_host(self) -> extension.Build:
        scene, build = self.scene, extension.build(self._scene_to_build_for(), self.settings.say)
        if scene.runtime.torch is None:
            names = ("torch-import", "libstdcxx-symbols", "torch-extension")
            self.results += [Result(name, "skipped", "this Python has no torch") for name in names]
            return build
        self.findings += gpu_arch.cpu_only_torch(scene, ())
        self.record("host", "torch-import", path=build.path)
        if not self.passed("torch-import") and scene.process.failure:
            self.findings += Judge(scene).why_torch_fails(scene.process.failure)
            self.explained.add("torch-import")
            return build
        self.findings += build.findings
        if build.path is None:
            self.results.append(
                Result("torch-extension", "failed" if build.failed else "skipped", build.detail)
            )
        if any(finding.severity == "error" for finding in build.findings):
            self.explained |= {"libstdcxx-symbols", "torch-extension"}
        return build

    def _check_device(self, device: int, build: extension.Build) -> None:
        """Run each check in a new child, because a failed launch ruins its CUDA context."""
        self.settings.say(f"checking device {device}")
        self.record("torch_device", "torch-kernel", device=device, name="torch-kernel")
        if any(result.in_use and result.device == device for result in self.results):
            return
        for name in _EXTENSION_CHECKS:
            if build.has_cuda and self.passed("torch-extension"):
                self.record("extension_device", name, path=build.path, device=device, name=name)
            else:
                why = build.detail or "the probe extension does not load"
                self.results.append(Result(name, "skipped", why, device))
        if self.passed("torch-kernel", device):
            for backend in _ATTENTION_BACKENDS:
                self.record(
                    "torch_device", "attention", device=device, name="attention", backend=backend
                )
            for package in self._packages():
                self.record(child.of_package(package), package, device=device)

    def _packages(self) -> list[str]:
        """Return the installed packages that have a check of their own."""
        return [name for name in PROBED if self.scene.installed.distribution(name) is not None]

    @property
    def _is_rocm(self) -> bool:
        return bool(self.scene.runtime.torch and self.scene.runtime.torch.hip)
