import gzip

import pytest

from dmhant import DataError, load_dataset

POSTS = """Id,PostTypeId,ParentId,OwnerUserId,CreationDate,Title
1,1,,10,2011-01-01T00:00:01.000,Which visa?
2,2,1,11,2011-01-01T00:00:03.000
3,5,,12,2011-01-01T00:00:04.000
4,1,,-1,2011-01-01T00:00:05.000
5,2,4,10,2011-01-01T00:00:06.000
"""
COMMENTS = """PostId,UserId,CreationDate
1,13,2011-01-01T00:00:02.000
2,14,2011-01-01T00:00:07.000
2,,2011-01-01T00:00:08.000
3,15,2011-01-01T00:00:09.000
"""


def test_a_thread_is_its_question_its_answers_and_their_comments(write, users_of, tmp_path, monkeypatch):
    monkeypatch.setenv("DMHANT_DATA", str(tmp_path))
    write(gzip.compress(POSTS.encode()), "se-travel/Posts.csv.gz")
    write(gzip.compress(COMMENTS.encode()), "se-travel/Comments.csv.gz")
    dataset = load_dataset("se-travel")
    assert users_of(dataset) == {"1": ["10", "13", "11", "14"], "4": ["10"]}
    replies = dataset.user_ids[dataset.interactions[["user", "source"]].tolist()].tolist()
    assert replies == [["11", "10"], ["13", "10"], ["14", "11"]] and dataset.texts.tolist() == [
        "Which visa?",
        "",
    ]
    write("not packed", "se-travel/Posts.csv.gz")
    with pytest.raises(DataError, match="Posts.csv.gz cannot be read"):
        load_dataset("se-travel")
