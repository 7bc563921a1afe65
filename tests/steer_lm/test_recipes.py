import pytest
import torch

from steer_lm import InputError, Steering
from steer_lm.hf import HFReader
from steer_lm.recipes import build_vectors, default_layers
from steer_lm.steering import LEAD_IN


@pytest.fixture(scope="module")
def reader(make_model, tokenizer):
    return HFReader(make_model(), tokenizer.encode)


def build(reader, **options):
    return build_vectors(reader, Steering.parse(**{"year": 2010} | options))


def hidden_states(reader, *texts):
    """By text and layer, with the texts padded by spaces to one length."""
    sequences = [reader.encode(text) for text in texts]
    length = max(map(len, sequences))
    padded = [tokens + reader.encode(" ") * (length - len(tokens)) for tokens in sequences]
    states = reader.model(torch.tensor(padded), output_hidden_states=True).hidden_states
    return torch.stack(states, dim=1).detach()


@pytest.mark.parametrize(
    ("recipe", "layers", "phrases"),
    [
        ("year", [2], {"2010": 4}),
        ("year", [1, 2], {"2010": 1}),
        ("context", [2], {"the year is 2010": 4}),
        ("context", [1, 2], {"the year is 2010": 1}),
        ("contrast", [2], {"2010": 4, "recent": -2}),
        ("contrast", [1, 3], {"2010": 2, "recent": -1}),
    ],
)
def test_front_is_the_papers_algorithm(reader, recipe, layers, phrases):
    vectors = build(reader, recipe=recipe, layers=layers, placement="front")
    states = hidden_states(reader, *phrases)
    expected = sum(weight * each for weight, each in zip(phrases.values(), states, strict=True))
    torch.testing.assert_close(dict(vectors.rows), {layer: expected[layer] for layer in layers})


def test_clear_leaves_the_lead_in_empty_and_places_the_phrase_twice(reader):
    rows = build(reader, layers="1-2", strength=3).rows[2]
    year, recent = hidden_states(reader, f"{LEAD_IN} 2010.", f"{LEAD_IN} recent")[:, 2]
    start = len(reader.encode(LEAD_IN))
    assert not rows[:start].any()
    torch.testing.assert_close(rows[start:], 3 * (2 * year - recent)[start:].repeat(2, 1))


def test_clear_drops_a_sink_that_the_lead_in_did_not_absorb(make_model, tokenizer):
    model = make_model()
    model.get_input_embeddings().weight.data[tokenizer.encode(".")] *= 1000
    reader = HFReader(model, tokenizer.encode)
    stop = len(tokenizer.encode(f"{LEAD_IN} 2010"))
    norms = build(reader, recipe="year", layers="0-1").rows[1].norm(dim=-1)
    assert norms[stop] == 0 < norms[stop - 1]


def test_own_phrases_are_used_as_typed_and_need_no_year(reader):
    assert build(reader, year=None, phrases="long ago:1").record().phrases == "long ago:1"


def test_only_the_untouched_default_claims_its_tuning(reader):
    assert build(reader).record().tuned_on == "almanac/train+dev"
    assert build(reader, strength=2).record().tuned_on is None


@pytest.mark.parametrize(
    ("options", "strength"),
    [
        ({"year": 1960}, 1.4),
        ({"year": 2003}, 0.98),
        ({"year": 2030}, 0.5),
        ({"year": 2000, "phrases": "long ago:1"}, 0.5),
        ({"year": 2000, "placement": "front"}, 1),
        ({"year": 2000, "strength": -2}, -2),
    ],
)
def test_only_the_default_strength_of_clear_follows_the_year(reader, options, strength):
    vectors = build(reader, **options)
    assert vectors.record().strength == strength
    assert vectors.hash == build(reader, **options | {"strength": strength}).hash


def test_the_default_layers_exist_at_every_depth():
    assert all(0 <= layer < depth for depth in range(1, 130) for layer in default_layers(depth))
    assert default_layers(32) == tuple(range(4, 11))


@pytest.mark.parametrize(
    ("phrases", "message"), [("a:1;a:-1", "vectors of zeros"), ("a " * 200 + ":1", "limit is 128")]
)
def test_phrases_that_cannot_steer_are_refused(reader, phrases, message):
    with pytest.raises(InputError, match=message):
        build(reader, phrases=phrases)


def test_a_vector_file_takes_the_label_of_tuning_only_if_it_has_none(reader, tmp_path):
    for own, expected in [(None, "mine/dev"), ("hog/test", "hog/test")]:
        build(reader, strength=2, tuned_on=own).save(file := tmp_path / "v.safetensors")
        assert build(reader, vectors=file, tuned_on="mine/dev").record().tuned_on == expected
