from dmhant.util.text import plain_table


def test_a_plain_table_leaves_text_as_it_is():
    rows = [{"user": "007", "score": 0.123456}, {"user": "1e3", "score": 12}, {"user": "a\n\x1b[2J"}]
    lines = plain_table(rows).splitlines()
    assert [line.split() for line in lines] == [
        ["user", "score"],
        ["007", "0.1235"],
        ["1e3", "12"],
        [r"a\n\x1b[2J"],
    ]
    assert len({len(line) for line in lines[:3]}) == 1
    assert plain_table([]) == ""
