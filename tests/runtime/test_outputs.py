import pytest

from rainahead import RainaheadError
from rainahead.runtime.outputs import check_folder, whole_files, whole_output


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "mark").write_text("old")
    return tmp_path / "store"


def test_a_failure_leaves_what_was_there(store):
    with pytest.raises(KeyboardInterrupt), whole_output(store / "mark") as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    with pytest.raises(RainaheadError, match=r"Cannot write.*No space"), whole_files(store) as staging:
        (staging / "mark").write_text("new")
        raise OSError(28, "No space left")
    assert [path.name for path in store.iterdir()] == ["mark"] and contents(store) == {"mark": "old"}


def test_an_earlier_folder_comes_back_if_the_new_one_cannot_take_its_place(store):
    with (
        pytest.raises(RainaheadError, match="Cannot write"),
        whole_output(store, replaces_folder_with=("mark",)),
    ):
        pass
    assert contents(store) == {"mark": "old"}


def test_a_folder_is_replaced_only_when_it_is_an_earlier_output(store):
    with pytest.raises(RainaheadError, match="holds other files"), whole_output(store):
        pass
    with whole_output(store, replaces_folder_with=("mark",)) as partial:
        partial.mkdir()
        (partial / "chunk").write_text("new")
    assert contents(store.parent) == {"store/chunk": "new"}


def test_files_join_those_in_their_folder(store):
    with whole_files(store) as staging:
        (staging / "report").write_text("new")
    assert contents(store) == {"mark": "old", "report": "new"}


def test_a_folder_is_checked_without_making_it(store):
    check_folder(store / "new" / "deeper")
    with pytest.raises(RainaheadError, match="mark is a file"):
        check_folder(store / "mark" / "deeper")
    assert not (store / "new").exists()
