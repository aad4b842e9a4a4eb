"""Packed rows give the loss of their examples one by one, in each way of training that the docs show.

These need torch and TRL, which scripts/suites/training installs.
"""

from itertools import pairwise
from types import SimpleNamespace

import pytest

import bytemill
from bytemill.loading.models import ATTENTION_ONLY, CONVOLUTIONS, LINEAR_ATTENTION, Layout
from bytemill.shards import Collator, open_rows, pack_shards, sft_trainer, write_shards
from tests.chats.helpers import random_chats
from tests.shards.helpers import PLAIN_CHAT, masked_documents, write_records

pytestmark = pytest.mark.slow
SHORT, LONG = 160, 1100  # TRL cuts at 1,024 by default
HYBRIDS = sorted(CONVOLUTIONS | LINEAR_ATTENTION)

# Large weights make the loss depend strongly on what each token sees.
SIZES = {
    "vocab_size": 400,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "initializer_range": 0.5,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
EXPERTS = {
    "num_experts": 2,
    "num_local_experts": 2,
    "n_routed_experts": 2,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 16,
    "n_group": 1,
    "topk_group": 1,
}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
SETTINGS = {
    "cohere": {"logit_scale": 1.0},
    "cohere2": {"logit_scale": 1.0, "sliding_window": 16},
    "deepseek_v3": EXPERTS | {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 16},
    "gemma3_text": {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mistral": {"sliding_window": 16},
    "qwen3_5_text": LINEAR,
    "qwen3_5_moe_text": LINEAR | EXPERTS,
    "qwen3_next": LINEAR | EXPERTS,
    **dict.fromkeys(("glm4_moe", "gpt_oss", "mixtral", "olmoe", "qwen2_moe", "qwen3_moe"), EXPERTS),
}


@pytest.fixture(scope="module", autouse=True)
def libraries():
    global torch, transformers
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def folder(sample_documents, tmp_path_factory):
    """A small tokenizer, and chats that it encoded: a few in short rows, and more in long ones."""
    folder = tmp_path_factory.mktemp("losses")
    tokenizer = bytemill.train(sample_documents, 400, special_tokens=["<|endoftext|>"], eos="<|endoftext|>")
    tokenizer.save(folder / "tokenizer")
    chats = random_chats(sample_documents, 200, longest=12)
    chats = [chat for chat in chats if len(tokenizer.encode_chat(chat, template=PLAIN_CHAT)[0]) < SHORT // 2]
    for length, count in (SHORT, 6), (LONG, 30):
        records = write_records(folder / f"{length}.jsonl", [{"messages": chat} for chat in chats[:count]])
        tokens = folder / f"tokens-{length}"
        write_shards(bytemill.Corpus(records), tokenizer, tokens, chat=True, chat_template=PLAIN_CHAT)
        packing = pack_shards(tokens, folder / str(length), length=length, parquet=True).packing
        assert 1 < packing.rows < count
    return folder


@pytest.fixture
def rows(folder):
    return open_rows(folder / str(SHORT))


@pytest.fixture(scope="module")
def tokenizer(folder):
    return transformers.AutoTokenizer.from_pretrained(folder / "tokenizer", pad_token="<|endoftext|>")


def tiny(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | SETTINGS.get(kind, {}))
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def loss(model, batch):
    with torch.no_grad():
        return model(**batch).loss.item()


def one_by_one(model, rows):
    """The mean loss over all trained tokens, with each chat in a call of its own."""
    total = count = 0
    for ids, mask in masked_documents(rows.shards.folder):
        ids, mask = torch.tensor([ids]), torch.tensor([mask])
        total += loss(model, {"input_ids": ids, "labels": ids.where(mask, -100)}) * mask.sum().item()
        count += mask.sum().item()
    return pytest.approx(total / count, rel=1e-5)


def whole(rows, **options):
    """One batch of all the rows, and a row of padding."""
    return next(rows.batches(len(rows) + 1, **options))


def tensors(batch):
    return {name: torch.from_numpy(array) for name, array in batch.items()} | {"use_cache": False}


def unbounded(rows):
    return {name: torch.from_numpy(whole(rows)[name]) for name in ("input_ids", "labels")}


@pytest.mark.parametrize("kind", sorted(ATTENTION_ONLY))
def test_each_listed_model_keeps_packed_examples_apart(rows, kind):
    model = tiny(kind)
    expected, batch = one_by_one(model, rows), Collator(model)(whole(rows))
    assert batch["input_ids"].shape == (len(rows) + 1, SHORT)
    assert loss(model, batch) == expected != loss(model, unbounded(rows))
    model.set_attn_implementation("eager")
    assert loss(model, batch) == one_by_one(model, rows)


@pytest.mark.parametrize("kind", [*HYBRIDS, "bloom", "mamba"])
def test_other_models_get_a_row_for_each_example(rows, kind):
    model = tiny(kind)
    batch = Collator(model)(whole(rows))
    assert len(batch["input_ids"]) == len(rows.shards)
    assert loss(model, batch) == one_by_one(model, rows) != loss(model, unbounded(rows))


@pytest.mark.parametrize("kind", HYBRIDS)
def test_with_their_kernels_hybrid_models_keep_examples_packed(rows, kind, monkeypatch):
    """The kernels need a GPU. In their place, the model's own functions run on each example that is named."""
    model = tiny(kind)
    expected, code = one_by_one(model, rows), __import__(type(model).__module__, fromlist=["*"])
    plain_convolution, plain_rule = code.causal_conv1d_fn, getattr(code, "torch_chunk_gated_delta_rule", None)

    def convolution(states, *arguments, seq_idx, activation=None, **_):
        parts = states.split(seq_idx[0].bincount().tolist(), -1)
        return torch.cat([plain_convolution(part, *arguments, activation=activation) for part in parts], -1)

    def rule(query, key, value, g, beta, cu_seqlens, use_qk_l2norm_in_kernel, **_):
        assert len(query) == 1
        parts = zip(*(each.split(cu_seqlens.diff().tolist(), 1) for each in (query, key, value, g, beta)))  # noqa: B905
        outputs = [plain_rule(*part, use_qk_l2norm_in_kernel=use_qk_l2norm_in_kernel)[0] for part in parts]
        return torch.cat(outputs, 1), None

    for name in ("is_causal_conv1d_available", "is_flash_linear_attention_available"):
        monkeypatch.setattr(transformers.utils.import_utils, name, lambda: True)
    batch = Collator(model)(whole(rows))
    with pytest.raises(ValueError, match="can't keep packed sequences apart"):
        loss(model, batch)
    monkeypatch.setattr(code, "causal_conv1d_fn", convolution)
    monkeypatch.setattr(code, "torch_chunk_gated_delta_rule", rule, raising=False)
    assert len(batch["input_ids"]) == 1 and loss(model, batch) == expected


@pytest.fixture
def use_flash(monkeypatch):
    """Switches a model to transformers' flash attention, with plain torch for the two CUDA functions."""
    from transformers import modeling_flash_attention_utils as flash

    def attend(q, k, v, causal, softmax_scale=None):
        q, k, v = (each.transpose(1, 2) for each in (q, k, v))
        attention = torch.nn.functional.scaled_dot_product_attention
        return attention(q, k, v, is_causal=causal, scale=softmax_scale).transpose(1, 2)

    def attend_each(
        q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, causal, softmax_scale=None
    ):
        assert cu_seqlens_q.dtype == torch.int32 and cu_seqlens_q.equal(cu_seqlens_k)
        assert max_seqlen_q == max_seqlen_k == cu_seqlens_q.diff().max()
        spans = [(None, slice(*span)) for span in pairwise(cu_seqlens_q.tolist())]
        return torch.cat([attend(q[each], k[each], v[each], causal, softmax_scale)[0] for each in spans])

    functions = (attend, attend_each, None, flash._pad_input, flash._unpad_input)
    loaded = functions, (flash._lazy_define_process_function(attend_each), dict)
    monkeypatch.setattr(flash, "lazy_import_flash_attention", lambda *_, **__: loaded)
    return lambda model: setattr(model.config, "_attn_implementation", "flash_attention_2")


def test_flash_attention_with_a_batch_of_several_rows(rows, use_flash):
    model = tiny("llama")
    expected = one_by_one(model, rows)
    use_flash(model)
    assert loss(model, tensors(whole(rows, bounds=False))) != expected
    for packed in (None, False):
        assert loss(model, Collator(model, packed=packed)(whole(rows))) == expected


def test_a_loop_with_no_collator_is_right_or_stops(rows, use_flash):
    model, batch = tiny("llama"), tensors(whole(rows))
    expected = one_by_one(model, rows)
    assert loss(model, batch) == expected
    use_flash(model)
    assert loss(model, batch) == expected
    for kind in HYBRIDS:
        with pytest.raises(ValueError, match="can't keep packed sequences apart"):
            loss(tiny(kind), batch)


def test_ranks_that_share_a_row_add_up_to_its_loss(rows):
    model, world_size = tiny("llama"), 2 * len(rows) + 1
    batches = [
        Collator(model)(next(rows.batches(1, rank=n, world_size=world_size))) for n in range(world_size)
    ]
    counts = [(batch["labels"] != -100).sum().item() for batch in batches]
    total = sum(loss(model, batch) * count for batch, count in zip(batches, counts, strict=True))
    assert total / sum(counts) == one_by_one(model, rows)


def test_a_model_is_trusted_only_as_it_was_tested(monkeypatch):
    model = tiny("llama")
    assert Collator(model).layout is Layout.ROWS
    assert Collator(tiny("bloom"), packed=True).layout is Layout.ONE_ROW
    for target, name, value in (
        (model, "active_peft_config", SimpleNamespace(is_prompt_learning=True)),
        (type(model), "__module__", "transformers_modules.someone.modeling_llama"),
        (__import__("transformers"), "__version__", "4.52.0"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(target, name, value, raising=False)
            assert Collator(model).layout is Layout.APART


def test_the_collator_refuses_what_it_cannot_make_right(rows):
    collate, row = Collator(tiny("llama")), rows[0]
    with pytest.raises(bytemill.Error, match="remove_unused_columns=False"):
        collate([{name: row[name] for name in ("input_ids", "labels")}])
    with pytest.raises(bytemill.Error, match="no token to train on"):
        collate([row | {"labels": [-100] * SHORT}])
    with pytest.raises(bytemill.Error, match=r"call Collator\(model\)"):
        Collator([row])


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_data_loader_gives_the_same_steps_with_workers(folder, start_method):
    rows, collate = open_rows(folder / f"tokens-{LONG}", length=32), Collator(tiny("llama"))
    batches = rows.batches(3, seed=1, start=2, rank=1, world_size=2)
    workers = {"num_workers": 2 if start_method == "fork" else 1, "multiprocessing_context": start_method}
    loader = torch.utils.data.DataLoader(batches, batch_size=None, collate_fn=collate, **workers)
    expected = [batch["labels"].tolist() for batch in batches]
    assert len(expected) > 3 and [batch.to("cpu")["labels"].tolist() for batch in loader] == expected
    assert next(iter(torch.utils.data.DataLoader(batches, batch_size=None)))["labels"].tolist() == expected[0]
    assert next(iter(torch.utils.data.DataLoader(rows, batch_size=5)))["position_ids"].shape == (5, 32)


def arguments(kind, rows, folder, **options):
    """For a trainer whose every step takes all the rows."""
    sizes = dict.fromkeys(("per_device_train_batch_size", "per_device_eval_batch_size"), len(rows))
    quiet = {"logging_steps": 1, "save_strategy": "no", "report_to": [], "disable_tqdm": True}
    return kind(str(folder), max_steps=1, use_cpu=True, bf16=False, **sizes, **quiet, **options)


def first_loss(trainer):
    return trainer.train().training_loss


@pytest.mark.parametrize("kind", ["llama", "flash", "lfm2", "qwen3_5_text"])
def test_trainer_needs_the_collator_and_is_then_right(rows, tokenizer, use_flash, tmp_path, kind):
    model = tiny("llama" if kind == "flash" else kind)
    expected, args = one_by_one(model, rows), arguments(transformers.TrainingArguments, rows, tmp_path)
    if kind == "flash":
        use_flash(model)
    options = {"train_dataset": rows, "processing_class": tokenizer}
    with pytest.raises(bytemill.Error, match=r"data_collator=bytemill.shards.Collator\(model\)"):
        transformers.Trainer(model, args, **options).train()
    trainer = transformers.Trainer(model, args, data_collator=Collator(model), **options)
    assert trainer.evaluate(rows)["eval_loss"] == expected
    assert first_loss(trainer) == expected


def test_trainer_that_only_stacks_rows_goes_on_where_that_is_right(rows, tokenizer, use_flash, tmp_path):
    model, args = tiny("llama"), arguments(transformers.TrainingArguments, rows, tmp_path)
    expected = one_by_one(model, rows)
    assert first_loss(transformers.Trainer(model, args, train_dataset=rows)) == expected
    part = torch.utils.data.Subset(rows, [0, 1])
    padding = transformers.Trainer(model, args, train_dataset=part, processing_class=tokenizer)
    use_flash(flashing := tiny("llama"))
    for wrong in (
        lambda: transformers.Trainer(flashing, args, train_dataset=rows).train(),
        lambda: transformers.Trainer(flashing, args).evaluate(rows),
        lambda: transformers.Trainer(tiny("lfm2"), args, train_dataset=rows).train(),
        lambda: padding.evaluate(rows),
        padding.train,
    ):
        with pytest.raises(bytemill.Error, match="would see each other"):
            wrong()


@pytest.mark.parametrize("kind", ["llama", "flash", "lfm2", "qwen3_5_text"])
def test_trl_trains_on_whole_rows_with_its_default_settings(folder, tokenizer, use_flash, tmp_path, kind):
    from trl import SFTConfig

    model, rows = tiny("llama" if kind == "flash" else kind), open_rows(folder / str(LONG))
    expected, args = one_by_one(model, rows), arguments(SFTConfig, rows, tmp_path)
    if kind == "flash":
        use_flash(model)
    trainer = sft_trainer(model, rows, args, eval_rows=rows, processing_class=tokenizer)
    assert trainer.evaluate()["eval_loss"] == expected
    assert first_loss(trainer) == expected


@pytest.mark.parametrize("option", [{"packing": True}, {"padding_free": True}, {"max_length": 100}])
def test_settings_of_trl_that_would_change_the_rows_are_refused(rows, tmp_path, option):
    from trl import SFTConfig

    with pytest.raises(bytemill.Error, match=next(iter(option))):
        sft_trainer(tiny("llama"), rows, arguments(SFTConfig, rows, tmp_path, **option))


def test_trl_on_the_parquet_is_right_or_stops(folder, tokenizer, tmp_path):
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    rows = open_rows(folder / str(LONG))
    table = Dataset.from_parquet(str(folder / f"{LONG}/*.parquet"), cache_dir=str(tmp_path))

    def train(kind, ours, **options):
        model, args = tiny(kind), arguments(SFTConfig, rows, tmp_path, **options)
        collator = Collator(model) if ours else None
        return first_loss(SFTTrainer(model, args, collator, table, processing_class=tokenizer))

    assert train("llama", False, max_length=None) == one_by_one(tiny("llama"), rows)
    assert train("lfm2", True, max_length=None) == one_by_one(tiny("lfm2"), rows)
    with pytest.raises(bytemill.Error, match="was cut to 1,024"):
        train("llama", True)
