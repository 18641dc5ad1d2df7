"""Getting a benchmark by name, and unpacking an archive that is already on disk."""

import shutil
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.prompt import Confirm

from ...errors import InputError, reading
from ...io.progress import console
from ...ops.cache import cache_folder
from ..cache import digest, file_state

_HUB = "https://huggingface.co/datasets"
_STANFORD = "https://shapenet.cs.stanford.edu/media"
_PARTS = "shapenetcore_partanno_segmentation_benchmark_v0_normal.zip"
_RESEARCH = "for research use only"
_MODELNET_TERMS = f"ModelNet40 (Wu et al., 2015) is {_RESEARCH}: https://modelnet.cs.princeton.edu"


@dataclass(frozen=True)
class Source:
    """An archive and its mirrors. Without a checksum, `urls` is a page to fetch it from by hand."""

    archive: str
    checksum: str | None
    urls: tuple[str, ...]
    terms: str
    must_accept: bool = False


SOURCES = {
    "modelnet40": Source(
        "modelnet40_ply_hdf5_2048.zip",
        "sha256:f01b8189281fae5790e39deb9f3eca86e446b771bdc665c6ad05f28d039b20e7",
        (
            f"{_HUB}/Msun/modelnet40/resolve/d5dc795541800feeb7a4b3bd3142729a0d2adf7a/modelnet40_ply_hdf5_2048.zip",
            "https://github.com/ma-xu/pointMLP-pytorch/releases/download/Modenet40_dataset/modelnet40_ply_hdf5_2048.zip",
            f"{_STANFORD}/modelnet40_ply_hdf5_2048.zip",
        ),
        _MODELNET_TERMS,
    ),
    "modelnet40-normals": Source(
        "modelnet40_normal_resampled.tar.gz",
        "md5:46ed374f8ef5f7504ec4870298772ac2",
        (
            f"{_HUB}/Pointcept/modelnet40_normal_resampled-compressed/resolve/main/modelnet40_normal_resampled.tar.gz",
        ),
        _MODELNET_TERMS,
    ),
    "modelnet40-meshes": Source(
        "ModelNet40.zip",
        "md5:79bcee68fdf02f581938ba15f4cdca51",
        ("https://modelnet.cs.princeton.edu/ModelNet40.zip",),
        _MODELNET_TERMS,
    ),
    "shapenetpart": Source(
        _PARTS,
        "sha256:0e26411700bae2da38ee8ecc719ba4db2e6e0133486e258665952ad5dfced0fe",
        (
            f"{_HUB}/wangps/shapenet_segmentation/resolve/dbde146b974e1fc8628b47b1b1c4e50d8bc1a2ef/{_PARTS}",
            f"{_HUB}/cminst/ShapeNet/resolve/main/{_PARTS}",
            f"{_STANFORD}/{_PARTS}",
        ),
        f"ShapeNetPart (Yi et al., 2016) is {_RESEARCH}: https://shapenet.org/terms",
    ),
    "scanobjectnn": Source(
        "h5_files.zip",
        "md5:36876af479f9ad39abad5ebcd89038dd",
        ("https://hkust-vgd.ust.hk/scanobjectnn/h5_files.zip",),
        "The authors of ScanObjectNN (13 GB) ask you to accept their terms at "
        "https://forms.gle/ZZRnnmaUdwfRucoy7",
        must_accept=True,
    ),
    "s3dis": Source(
        "Stanford3dDataset_v1.2_Aligned_Version.zip",
        "md5:ca095ff6721a379f2fbd97b82d3a9960",
        ("https://cvg-data.inf.ethz.ch/s3dis/Stanford3dDataset_v1.2_Aligned_Version.zip",),
        "The authors of S3DIS (4 GB) ask you to accept their terms at "
        "https://docs.google.com/forms/d/e/1FAIpQLScDimvNMCGhy_rmBA2gHfDu3naktRm6A8BPwAWWDv-Uhm6Shw"
        "/viewform (the set's page is https://sdss.redivis.com/datasets/9q3m-9w5pa1a2h)",
        must_accept=True,
    ),
    "fg3d": Source(
        "<C>_subcategories.txt, <C>_off_train.txt, <C>_off_test.txt and the unpacked <C>_off.zip "
        "(C is Airplane, Car or Chair)",
        None,
        ("https://drive.google.com/drive/folders/1zLDdE8mMIxVKh3usnUhqtWm-o9TbIMdV",),
        "FG3D is described at https://github.com/liuxinhai/FG3D-Net",
    ),
}


def benchmark_folder(name: str) -> Path:
    """It exists once the benchmark is downloaded."""
    return cache_folder() / "benchmarks" / name


def fetch(name: str, accept_terms: bool = False) -> Path:
    """The folder of a benchmark, downloaded and unpacked into the cache if it is not there."""
    import pooch

    source, folder = SOURCES[name], benchmark_folder(name)
    home = folder.parent
    if folder.is_dir():
        return folder
    if source.checksum is None:
        raise InputError(f"{name}: fetch {source.archive} from {source.urls[0]} into {folder}")
    console.print(source.terms)
    if source.must_accept and not (accept_terms or (home / source.archive).exists() or _agrees()):
        raise InputError(f"{name}: once you have accepted its terms, add `accept_terms=True`")

    causes = []
    for url in source.urls:
        downloader = pooch.HTTPDownloader(
            progressbar=console.is_terminal, timeout=30, chunk_size=2**16
        )
        try:
            archive = pooch.retrieve(
                url, source.checksum, source.archive, home, downloader=downloader
            )
        except ValueError:
            causes.append(f"{url} (wrong checksum)")
        except OSError as error:
            causes.append(f"{url} ({type(error).__name__})")
        else:
            return _unpack(Path(archive), folder)
    raise InputError(
        f"{name}: no mirror worked: {'; '.join(causes)}. Fetch {source.archive} yourself, "
        f"and put it in {home} or give its path in place of the name"
    )


def _agrees() -> bool:
    return sys.stdin.isatty() and Confirm.ask(
        "Have you accepted them?", console=console, default=False
    )


def unpacked(archive: Path) -> Path:
    """The folder of a zip or tar file's content, in the cache."""
    return _unpack(
        archive, cache_folder() / "archives" / digest(archive.resolve(), file_state(archive))
    )


def _unpack(archive: Path, folder: Path) -> Path:
    """The folder appears only once it is whole. Nothing is written outside it."""
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    console.print(f"Unpacking {archive} into {folder}")
    with reading(archive), TemporaryDirectory(dir=folder.parent) as temporary:
        content = Path(temporary, "content")
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                _check_room(folder.parent, sum(entry.file_size for entry in zipped.infolist()))
                zipped.extractall(content)
        elif tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tarred:
                _check_room(folder.parent, sum(entry.size for entry in tarred))
                _extract_tar(tarred, content)
        else:
            raise ValueError("expected a folder, or a whole zip or tar archive")
        content.rename(folder)
    return folder


def _extract_tar(archive: tarfile.TarFile, folder: Path) -> None:
    """Only plain files and folders, without their modes. Python 3.11.2 has no filter for that."""
    folder.mkdir()
    folder = folder.resolve()
    for entry in archive:
        target = (folder / entry.name.lstrip("/")).resolve()
        if not target.is_relative_to(folder):
            raise ValueError(f"its entry {entry.name} lies outside the archive's folder")
        if entry.isdir():
            target.mkdir(parents=True, exist_ok=True)
        elif entry.isfile() and (source := archive.extractfile(entry)):
            target.parent.mkdir(parents=True, exist_ok=True)
            with source, target.open("wb") as file:
                shutil.copyfileobj(source, file)
        else:
            raise ValueError(f"its entry {entry.name} is a link or a device; unpack it yourself")


def _check_room(place: Path, size: int) -> None:
    if size > shutil.disk_usage(place).free:
        raise ValueError(f"it unpacks to {size / 1e9:.1f} GB, more than is free in {place}")
