import pytest

from owtal_jax.core.annotations import read_videos
from owtal_jax.core.errors import InputError

TABLE = "video,label\r\na,café\r\nb,走る\r\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_unicode_encoding_is_read(tmp_path, encoding, mark):
    (path := tmp_path / "labels.csv").write_bytes((mark + TABLE).encode(encoding))
    assert [video.labels for video in read_videos([path])] == [("café",), ("走る",)]


@pytest.mark.parametrize(
    ("raw", "line"),
    [
        ("video,label\na,café\n".encode("cp1252"), 2),
        (b"\xef\xbb\xbfvideo,label\na,b\n\xe9,c\n", 3),
        (b"video,label\na,b\n\0\0\0", 3),
        (b"\0\0\0\x18ftypmp42", 1),
        (TABLE.encode("utf-16")[:-5], 3),
    ],
)
def test_what_is_not_text_is_refused_at_its_line(tmp_path, raw, line):
    (path := tmp_path / "labels.csv").write_bytes(raw)
    with pytest.raises(InputError, match=rf"labels\.csv, line {line}: .* Save the file as UTF-8"):
        read_videos([path])
