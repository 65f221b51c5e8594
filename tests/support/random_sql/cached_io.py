"""PyIceberg's files, fetched once and stored with one request each.

Arrow's own S3 client takes about five requests for each file in each scan, which was most of a seed's cost.
"""

import io
from functools import cache, lru_cache
from typing import Any

import pyarrow as pa
from pyiceberg.io import FileIO, InputFile, OutputFile

from support import aws
from support.access import Access


class CachedIO(FileIO):
    def new_input(self, location: str) -> "_File":
        keys = (self.properties[name] for name in ("test.url", "test.access-key", "test.secret-key"))
        return _File(location, Access(*keys))

    def new_output(self, location: str) -> "_File":
        return self.new_input(location)

    def delete(self, location: str | InputFile | OutputFile) -> None:
        self.new_input(location if isinstance(location, str) else location.location).delete()


def properties(access: Access) -> dict[str, str]:
    """What a catalog needs to use `CachedIO`."""
    keys = {
        "test.url": access.url,
        "test.access-key": access.access_key,
        "test.secret-key": access.secret_key,
    }
    return {"py-io-impl": f"{__name__}.{CachedIO.__name__}", **keys}


class _File(InputFile, OutputFile):
    def __init__(self, location: str, access: Access) -> None:
        super().__init__(location)
        self._access = access

    def __len__(self) -> int:
        return len(_fetch(self._access, self.location))

    def exists(self) -> bool:
        bucket, key = aws.split(self.location)
        return key in aws.keys(_client(self._access), bucket)

    def open(self, seekable: bool = True) -> Any:
        return pa.BufferReader(_fetch(self._access, self.location))

    def create(self, overwrite: bool = False) -> Any:
        return _Upload(self._access, self.location)

    def to_input_file(self) -> "_File":
        return self

    def delete(self) -> None:
        bucket, key = aws.split(self.location)
        _client(self._access).delete_object(Bucket=bucket, Key=key)


class _Upload(io.BytesIO):
    def __init__(self, access: Access, location: str) -> None:
        super().__init__()
        self._access, self._location = access, location

    def close(self) -> None:
        if not self.closed:
            bucket, key = aws.split(self._location)
            _client(self._access).put_object(Bucket=bucket, Key=key, Body=self.getvalue())
        super().close()


@cache
def _client(access: Access) -> Any:
    return aws.client(access)


@lru_cache(maxsize=1000)
def _fetch(access: Access, location: str) -> bytes:
    return aws.read(_client(access), location)
