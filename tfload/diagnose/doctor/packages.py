"""TensorFlow against the packages around it: their declared requirements, and the clashes that those miss."""

import os
import re

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tfload.diagnose.doctor import build
from tfload.diagnose.doctor.environment import TENSORFLOWS, Environment, Package, numbers
from tfload.diagnose.doctor.report import DoctorReport

_SHOWN = ("keras", "tf-keras", "numpy", "protobuf", "tensorflow-io")
# Those whose own requirements decide whether TensorFlow loads.
_WATCHED = ("keras", "tf-keras", "tensorflow-io", "ml-dtypes", "h5py")
# Releases of TensorFlow, the package, the versions of it that work, and what happens with others.
_CLASHES = (
    ((), (2, 18), "numpy", "<2", 'was compiled against NumPy 1: expect "_ARRAY_API not found" at import'),
    ((), (2, 5), "numpy", "<1.24", "uses np.object, which NumPy 1.24 removed: expect an AttributeError at import"),
    ((), (2, 2), "keras", "<2.4", "is older than the 2.2 that Keras 2.4 and later need: `import keras` fails"),
    ((2, 2), (2, 6), "keras", "<2.6", "is older than this Keras, which needs the release of its own number"),
    ((2, 6), (2, 7), "keras", "<2.7", 'and Keras 2.7 or later register the same metrics: expect "AlreadyExistsError"'),
    ((2, 16), (2, 18), "keras", "<3.16", 'needs NumPy 1, with which Keras 3.16 cannot save: "NoneType copy mode"'),
)


def check(environment: Environment, report: DoctorReport) -> None:
    tensorflows = environment.tensorflows
    shown = [*tensorflows, *filter(None, map(environment.package, _SHOWN))]
    report.packages = {package.name: package.version for package in shown}
    _check_files(environment, report)
    if not tensorflows:
        return
    tensorflow = tensorflows[0]
    _check_protobuf(tensorflow, environment, report)
    # What is wanted of each package, and why, so that one command can satisfy all.
    unmet: dict[str, list[str]] = {}
    wanted: dict[str, SpecifierSet] = {}
    for name, specifier, reason in _requirements(tensorflow, environment, report):
        wanted[name] = wanted.get(name, SpecifierSet()) & specifier
        if not (installed := environment.package(name)):
            unmet.setdefault(name, []).append(f"{reason}, but it is not installed.")
        elif not _allows(specifier, installed.version):
            unmet.setdefault(name, []).append(f"{installed} is installed, but {reason}.")
    minor = [name for name in unmet if name not in _SHOWN]
    for name, evidence in unmet.items():
        if name in minor:
            remedy = _install(environment, *(f"{package}{wanted[package]}" for package in minor))
            report.add("requirement-unmet", *evidence, remedy=f"If TensorFlow misbehaves: {remedy}")
        else:
            report.add(f"{name}-mismatch", *evidence, remedy=_install(environment, f"{name}{wanted[name]}"))
    _check_legacy_keras(tensorflow, environment, report)


def _install(environment: Environment, *wanted: str) -> str:
    quoted = " ".join(f'"{requirement}"' for requirement in wanted)
    python = f'"{environment.python}"' if " " in environment.python else environment.python
    return f"Run `{python} -m pip install {quoted}`."


def _allows(specifier: SpecifierSet, version: str) -> bool:
    try:
        # A nightly build stands for the release that it leads to.
        return any(specifier.contains(form, prereleases=True) for form in (version, Version(version).base_version))
    except InvalidVersion:
        return True


def _requirements(
    tensorflow: Package, environment: Environment, report: DoctorReport
) -> list[tuple[str, SpecifierSet, str]]:
    """The name, versions and reason of all that is asked of other packages. It checks TensorFlow's companions too."""
    release, requirements = numbers(tensorflow.version), []
    # A stub, as on Windows, leaves the requirements to the distribution that holds the files.
    owners = [package for package in environment.tensorflows if package.version == tensorflow.version]
    for owner in (*owners, *filter(None, map(environment.package, _WATCHED))):
        extra = "tensorflow" if owner.name == "tensorflow-io" else ""
        for requirement in owner.requirements(environment.markers, extra):
            name = canonicalize_name(requirement.name)
            if not TENSORFLOWS.fullmatch(name):
                reason = f"{owner} requires {name}{requirement.specifier}"
                requirements.append((str(name), requirement.specifier, reason))
            elif owner not in owners:
                _check_companion(owner, requirement, tensorflow, environment, report)
    for start, end, package, versions, what in _CLASHES:
        if start <= release < end and environment.package(package):
            requirements.append((package, SpecifierSet(versions), f"{tensorflow} {what}"))
    return requirements


def _check_companion(
    owner: Package, wanted: Requirement, tensorflow: Package, environment: Environment, report: DoctorReport
) -> None:
    # It declares 2.16 alone, and loads on 2.17 too.
    specifier = SpecifierSet(">=2.16,<2.18") if str(owner) == "tensorflow-io 0.37.1" else wanted.specifier
    if _allows(specifier, tensorflow.version):
        return
    evidence = f"{owner} needs tensorflow{specifier}, but {tensorflow} is installed."
    if owner.name == "tensorflow-io":
        expect = "Expect it to import with warnings and then provide nothing: no s3:// and no ops."
        remedy = f"Uninstall it and read with tfload, which needs no plugin, or use tensorflow{specifier}."
        report.add("tensorflow-io-mismatch", evidence, expect, remedy=remedy)
    elif owner.name == "tf-keras":
        remedy = "Uninstall tf-keras: this tf.keras is Keras 2."
        if numbers(tensorflow.version) >= (2, 14):
            remedy = _install(environment, _tf_keras(tensorflow))
        report.add("tf-keras-mismatch", evidence, remedy=remedy)
    else:
        report.add("tensorflow-mismatch", evidence, remedy=f"Install the {owner.name} that was made for {tensorflow}.")


def _tf_keras(tensorflow: Package) -> str:
    return f"tf-keras=={'.'.join(map(str, numbers(tensorflow.version)[:2]))}.*"


def _check_files(environment: Environment, report: DoctorReport) -> None:
    tensorflows, root = environment.tensorflows, environment.root
    if not tensorflows:
        if not root:
            remedy = "To examine the environment that you train in, pass `--python PATH`. Or install tensorflow here."
            report.add("tensorflow-missing", f"{environment.python} finds no module `tensorflow`.", remedy=remedy)
        return
    records = {package: package.text("RECORD") for package in tensorflows}
    # tensorflow on Windows and Arm is a stub without files, which only requires another distribution.
    owners = [
        package for package, record in records.items() if re.search(r"^tensorflow/__init__\.py,", record, re.MULTILINE)
    ]
    names = " ".join(dict.fromkeys(package.name for package in tensorflows))
    remedy = f"Run `{environment.python} -m pip uninstall {names}` until none is left, then install just one."
    if len(owners) > 1:
        evidence = f"{' and '.join(map(str, owners))} both own {owners[0].info.parent / 'tensorflow'}."
        report.add("tensorflow-installed-twice", evidence, "The last one installed overwrote the other.", remedy=remedy)
    elif not root:
        report.add("tensorflow-damaged", f"{tensorflows[0]} is recorded, but its module is gone.", remedy=remedy)
    else:
        core = r"^(tensorflow\w*/(?:libtensorflow_|python/_pywrap_tensorflow_internal)[^,/]*),"
        listed = [name for package in owners for name in re.findall(core, records[package], re.MULTILINE)]
        if gone := [f"{root.parent / name} is gone." for name in listed if not os.path.exists(root.parent / name)]:
            report.add("tensorflow-damaged", *gone, remedy=remedy)


def _check_protobuf(tensorflow: Package, environment: Environment, report: DoctorReport) -> None:
    variable, protobuf = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", environment.package("protobuf")
    if os.environ.get(variable) == "python":
        remedy = "Building and saving graphs is much slower so. Install a protobuf that fits, and unset it."
        report.add("protobuf-pure-python", f"{variable}=python", remedy=remedy)
    elif protobuf and environment.root and numbers(protobuf.version) >= (4,):
        # Patch releases differ in this, so the generated code itself is asked.
        generated = build.text(build.contents(environment.root) / "core/framework/tensor_shape_pb2.py")
        if "_descriptor.FieldDescriptor(" in generated:
            report.add(
                "protobuf-mismatch",
                f"{protobuf} is installed, but {tensorflow} has generated code that protobuf 4 and later refuse.",
                'Expect "Descriptors cannot be created directly" at import.',
                remedy=_install(environment, "protobuf<3.21"),
            )


def _check_legacy_keras(tensorflow: Package, environment: Environment, report: DoctorReport) -> None:
    value = os.environ.get("TF_USE_LEGACY_KERAS", "")
    if numbers(tensorflow.version) < (2, 16) or value.lower() in ("", "0", "false", "no", "off"):
        return
    setting = f"TF_USE_LEGACY_KERAS={value!r}"
    if value not in ("1", "true", "True"):
        report.add("legacy-keras-ignored", f"{setting}, so tf.keras is Keras 3.", remedy="Set it to 1.")
    elif not environment.package("tf-keras") and not environment.package("tf-keras-nightly"):
        remedy = f"{_install(environment, _tf_keras(tensorflow))} Or unset the variable, to use Keras 3."
        report.add("tf-keras-missing", f"{setting}: any use of tf.keras raises ImportError.", remedy=remedy)
