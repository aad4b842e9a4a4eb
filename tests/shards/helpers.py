import json
import subprocess

import pytest

from bytemill.shards import open_shards

EOT = 50256
FORMATS = ["bin", "megatron", "llmc", "datatrove", "olmo"]
PLAIN_CHAT = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>\n{% endfor %}"


def contents(folder):
    """Every file below a folder, hidden ones too, with its bytes."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def documents(folder):
    return [ids.tolist() for ids in open_shards(folder)]


def masked_documents(folder):
    shards = open_shards(folder)
    return [(ids.tolist(), shards.mask(number).tolist()) for number, ids in enumerate(shards)]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def unshared(kinds, prepare):
    """The start of a command line that runs in new namespaces after `prepare`, or else a skip."""
    line = ["unshare", "--map-root-user", *kinds, "sh", "-c", f'{prepare} && exec "$@"', "-"]
    try:
        subprocess.run([*line, "true"], check=True, capture_output=True, text=True)
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        pytest.skip(f"no namespace can be made here: {getattr(error, 'stderr', error)}")
    return line
