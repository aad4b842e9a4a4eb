"""Rows in the hands of torch, transformers and TRL. scripts/suites/training installs those, and runs this."""

import pytest

import bytemill
from bytemill.shards import open_rows, pack_shards, write_shards
from tests.chats.helpers import random_chats
from tests.shards.helpers import PLAIN_CHAT, masked_documents, write_records

pytestmark = pytest.mark.slow
LENGTH = 1100  # more than the 1,024 at which TRL cuts by default


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def folder(sample_documents, tmp_path_factory):
    """A small tokenizer, and chats encoded and packed with it."""
    folder = tmp_path_factory.mktemp("training")
    records = [{"messages": messages} for messages in random_chats(sample_documents, 30, longest=60)]
    corpus = bytemill.Corpus(write_records(folder / "chats.jsonl", records))
    tokenizer = bytemill.train(corpus, 400, special_tokens=["<|endoftext|>"], eos="<|endoftext|>")
    tokenizer.save(folder / "tokenizer")
    write_shards(corpus, tokenizer, folder / "tokens", chat=True, chat_template=PLAIN_CHAT)
    pack_shards(folder / "tokens", folder / "rows", length=LENGTH, parquet=True)
    return folder


def tiny_model(torch, attention="sdpa"):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    # Large weights make the loss depend strongly on what each token attends to.
    return LlamaForCausalLM(
        LlamaConfig(vocab_size=400, initializer_range=0.5, attn_implementation=attention, **sizes)
    )


def loss_one_by_one(torch, model, folder):
    """The mean over all trained tokens, with each chat in a call of its own."""
    total = count = 0
    for ids, mask in masked_documents(folder / "tokens"):
        ids, mask = torch.tensor([ids]), torch.tensor([mask])
        with torch.no_grad():
            total += model(input_ids=ids, labels=ids.where(mask, -100)).loss.item() * mask.sum().item()
        count += mask.sum().item()
    return total / count


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_packed_rows_give_the_loss_of_the_examples_one_by_one(torch, folder, attention):
    model, rows = tiny_model(torch, attention), open_rows(folder / "rows")
    assert 1 < len(rows) < 10
    (batch,) = rows.batches(len(rows) + 1)  # with one row of padding
    batch = {name: torch.from_numpy(array) for name, array in batch.items()}
    expected = loss_one_by_one(torch, model, folder)
    with torch.no_grad():
        assert model(**batch, use_cache=False).loss.item() == pytest.approx(expected, rel=1e-5)
        del batch["position_ids"]
        assert model(**batch, use_cache=False).loss.item() != pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_data_loader_gives_the_same_steps_with_workers(torch, folder, start_method):
    rows = open_rows(folder / "tokens", length=64)
    options = {"seed": 1, "start": 2, "rank": 1, "world_size": 2}
    loader = torch.utils.data.DataLoader(
        rows.batches(3, **options), batch_size=None, num_workers=2, multiprocessing_context=start_method
    )
    expected = [batch["labels"].tolist() for batch in rows.batches(3, **options)]
    assert len(expected) > 4 and [batch["labels"].tolist() for batch in loader] == expected
    assert next(iter(torch.utils.data.DataLoader(rows, batch_size=5)))["position_ids"].shape == (5, 64)


def test_trl_trains_on_the_parquet_as_it_is(torch, folder, tmp_path):
    from datasets import Dataset
    from transformers import AutoTokenizer
    from trl import SFTConfig, SFTTrainer

    rows = Dataset.from_parquet(str(folder / "rows/*.parquet"), cache_dir=str(tmp_path))
    model = tiny_model(torch)
    expected = loss_one_by_one(torch, model, folder)
    settings = {"max_steps": 3, "logging_steps": 1, "learning_rate": 0.01, "save_strategy": "no"}
    settings |= {"per_device_train_batch_size": len(rows), "use_cpu": True, "bf16": False, "report_to": []}
    trainer = SFTTrainer(
        model,
        SFTConfig(str(tmp_path), max_length=None, **settings),
        train_dataset=rows,
        processing_class=AutoTokenizer.from_pretrained(folder / "tokenizer"),
    )
    trainer.train()
    first, _, last = (entry["loss"] for entry in trainer.state.log_history if "loss" in entry)
    assert first == pytest.approx(expected, rel=1e-4) and last < first
