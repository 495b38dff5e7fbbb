from ottla.runtime.recent import remember


def test_the_entry_that_was_written_longest_ago_is_forgotten():
    entries = {}
    for value, key in enumerate("abac"):
        assert remember(entries, key, value, most=2) == value
    assert list(entries.items()) == [("a", 2), ("c", 3)]
