"""Going on with an output that was begun when corpora were read by earlier rules."""

from msgspec import structs

from bytemill.corpus import Corpus
from bytemill.encoding.appending import as_input
from bytemill.errors import Error
from bytemill.jobs import runner
from bytemill.shards.folder import Output
from bytemill.shards.manifest import MANIFEST, Job, read_manifest, storable
from bytemill.storage.places import Place


def as_begun(corpus: Corpus, job: Job, folder: Place, unit_size: int | None) -> tuple[Corpus, Job]:
    """`corpus` and `job`, or what they were when the work in `folder` began. See `Corpus.as_begun`."""

    def job_of(corpus: Corpus) -> Job:
        settings = {name: value for name, value in job.settings.items() if name != "reading_version"}
        settings["unit_size"] = runner.unit_size(corpus.size) if unit_size is None else unit_size
        inputs = tuple(map(as_input, corpus.files))
        return structs.replace(job, settings=settings | corpus.reading_version(), inputs=inputs)

    def matches(corpus: Corpus) -> bool:
        if not (folder / MANIFEST).exists():
            return Output(folder, job_of(corpus), [storable(file.location) for file in corpus.files]).begun
        try:
            return not job_of(corpus).differences(read_manifest(folder))
        except Error:
            return False  # claiming the folder explains what is wrong with it

    begun = corpus.as_begun(matches)
    return (corpus, job) if begun is corpus else (begun, job_of(begun))
