import json

import numpy as np
import pandas as pd
import pytest

import dmhant
from dmhant import ConfigError, DataError
from dmhant.data.content import TfIdf, term_counts
from dmhant.data.prepared import Prepared

EVENTS = pd.DataFrame(
    {"cascade": list("aabbcc"), "user": ["ana", "ben", "ben", "cy", "cy", "ana"], "time": [1, 2, 3, 4, 5, 6]}
)
TEXTS = ["visa, for Peru", "", "北京的签证"]


def load(tmp_path, name, content, key="items"):
    (tmp_path / name).write_text(content, "utf-8")
    return dmhant.load_dataset(EVENTS, **{key: tmp_path / name})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("i.csv", 'cascade,text\na,"visa, for Peru"\nc,北京的签证\nz,unknown\n'),
        (
            "i.csv",
            "\ufeffOur posts\r\n\r\nPost ID;Title;Views\r\nc;北京的签证;7\r\n;;\r\n a ;visa, for "
            "Peru;9\r\nb;NA;1\r\n",
        ),
        ("i.csv", 'id,content\na,"visa,\nfor  Peru"\nc,北京的签证\n'),
        ("i.tsv", "cascade\ttag\na\tvisa,\na\tfor Peru\nc\t北京的签证\na\tvisa,\n"),
        ("i.csv", ',cascade,question\n0,a,"visa, for Peru"\n1,c,北京的签证\n'),
        (
            "i.jsonl",
            '{"id": "a", "title": "visa,", "tags": ["for", "Peru"]}\n{"id": "c", "title": "北京的签证"}',
        ),
    ],
)
def test_items_text_as_people_save_it(tmp_path, name, content):
    assert load(tmp_path, name, content).texts.tolist() == TEXTS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("i.csv", "cascade,e10,e9\na,0.5,1\nc,3,-2\n"),
        ("i.csv", "cascade;dim_1;dim_2\na;1;0,5\nb;;\nc;-2;3\n"),
        ("i.csv", 'cascade,embedding\na,"[1, 0.5]"\nb,\nc,[-2.  3.]\n'),
        (
            "i.jsonl",
            "\n".join(json.dumps({"id": k, "vector": v}) for k, v in (("a", [1, 0.5]), ("c", [-2, 3]))),
        ),
    ],
)
def test_items_embeddings_as_people_save_them(tmp_path, name, content):
    found = load(tmp_path, name, content).cascades.item_features["embedding"]
    np.testing.assert_array_equal(found, [[1, 0.5], [np.nan, np.nan], [-2, 3]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("cascade,text\nx,one\n", "shares no cascade ids"),
        ("name,text\na,one\n", "no column of cascade ids"),
        ("cascade,views\na,7\n", "no column that describes items"),
        ("cascade,e0,e1\na,1,2\na,1,3\n", "line 3: this cascade has an earlier row"),
        ("cascade,e0,e1\na,1,two\n", "'e1' has a cell that is no number"),
        ("cascade,embedding\na,1 2 3\nb,1 2\n", "line 3: the embedding has 2 numbers"),
    ],
)
def test_a_faulty_table_of_items_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        load(tmp_path, "i.csv", content)


def test_items_from_python_and_an_array_whose_order_is_in_doubt():
    for items in (
        TEXTS,
        dict(zip("cab", TEXTS[-1:] + TEXTS, strict=False)),
        pd.DataFrame({"cascade": list("abc"), "text": TEXTS}),
    ):
        assert dmhant.load_dataset(EVENTS, items=items).texts.tolist() == TEXTS
    numbered = EVENTS.assign(cascade=[2, 2, 0, 0, 1, 1])
    assert dmhant.load_dataset(numbered, items=np.eye(3)).cascades.item_features["embedding"].argmax(
        1
    ).tolist() == [2, 0, 1]
    with pytest.raises(DataError, match="these differ"):
        dmhant.load_dataset(EVENTS[::-1], items=np.eye(3))
    with pytest.raises(DataError, match="2 rows, for 3 cascades"):
        dmhant.load_dataset(EVENTS, items=np.eye(2))


def test_text_is_read_on_the_roots_row_and_an_unused_column_is_mentioned():
    log = EVENTS.assign(Body=["one", "a reply", None, "another", "three", ""])[::-1]
    assert dmhant.load_dataset(log, columns={"text": "body"}).texts.tolist() == ["one", "", "three"]
    unused = dmhant.load_dataset(log)
    assert unused.texts is None and any("data.columns.text=Body" in note for note in unused.notes)
    with pytest.raises(ConfigError, match="data.items"):
        dmhant.load_dataset([["a", "b"]], columns={"text": "body"})


def test_repeats_and_replies_are_kept_but_a_doubled_row_is_neither():
    more = pd.DataFrame(
        {"cascade": ["a", "a"], "user": ["ana", "ben"], "time": [2.5, 2], "to": ["ben", None]}
    )
    dataset = dmhant.load_dataset(pd.concat([more, EVENTS]), columns={"source": "to"})
    assert dataset.interactions.tolist() == [(0, 0, 1, 2.5)] and len(dataset.cascades.users) == 6


def test_users_attributes_of_each_kind(tmp_path):
    table = "User;Age;Country;Bio\nana;30,5;Peru;likes trains\nben;;PERU;\nzed;1;Chad;x\n"
    found = load(tmp_path, "u.csv", table, "user_features").user_features
    np.testing.assert_array_equal(found["Age"], [30.5, np.nan, np.nan])
    assert found["Country"][0] == found["Country"][1] > found["Country"][2] == -1
    assert np.abs(found["Bio"][0]).sum() == 2 and np.isnan(found["Bio"][1:]).all()


def test_users_dates_are_numbers_and_a_stray_word_among_numbers_is_refused(tmp_path):
    iso, dotted = (
        load(tmp_path, "u.csv", f"user,joined\nana,{day}\nben,\n", "user_features").user_features["joined"]
        for day in ("2015-01-13", "13.01.2015")
    )
    assert iso[0] == dotted[0] == 1_421_107_200 and np.isnan(iso[1])
    people = pd.DataFrame({"user": [f"u{k}" for k in range(9)], "age": [*map(str, range(8)), "#REF!"]})
    with pytest.raises(DataError, match="row 8: 'age' holds numbers"):
        dmhant.load_dataset([people.user.tolist()], user_features=people)


def test_terms_match_across_case_and_form_and_in_chinese():
    texts = np.array(["Travelling to PERU!", "travel: peru", "北京的签证", "上海签证怎么办", "证签"], object)
    counts = term_counts(texts)
    assert (counts @ counts.T).toarray()[[0, 2, 2, 0], [1, 3, 4, 2]].tolist() == [2, 3, 2, 0]
    assert np.linalg.norm(TfIdf.fitted(counts)(texts)["weights"], axis=1) == pytest.approx(1)


def test_tf_idf_is_fitted_on_training_items_alone():
    cascades = [[(f"u{key % 5}", 10 * key + 1), ("ana", 10 * key + 2)] for key in range(40)]
    first, second = (
        Prepared.of(dmhant.load_dataset(cascades, items=["red"] * 20 + ["blue"] * 13 + [later] * 7))
        for later in ("red", "green")
    )
    np.testing.assert_array_equal(first.encoder.idf, second.encoder.idf)
