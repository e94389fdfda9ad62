"""Reading ahead and writing behind, within a window of bytes."""

import io
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bigalign.files import streams
from bigalign.files.transfers import Read, transferring


def test_expected_reads_are_open_together_and_made_once():
    all_open, made = threading.Barrier(5, timeout=30), []

    def read_of(number):
        return Read(number, 10, lambda: (made.append(number), all_open.wait(), number)[-1])

    with transferring(50) as transfers:
        transfers.expect("chunks", map(read_of, range(10)))
        assert [transfers.read("chunks", read_of(n)) for n in range(10)] == list(range(10))
    assert sorted(made) == list(range(10))


def test_no_more_is_read_ahead_than_the_window_holds():
    made = []
    with transferring(30) as transfers:
        reads = [Read(n, 10, lambda n=n: made.append(n)) for n in range(100)]
        transfers.expect("chunks", reads)
        transfers.read("chunks", reads[0])
    assert 0 in made and max(made) <= 3


def test_a_failed_write_fails_its_task_after_the_others_have_ended():
    both_open, ended = threading.Barrier(2, timeout=30), []

    def fail():
        both_open.wait()
        raise OSError("The disk is on fire")

    with pytest.raises(OSError, match="on fire"), transferring(100) as transfers:
        transfers.write_behind(fail, 10)
        transfers.write_behind(lambda: ended.append(both_open.wait()), 10)
    assert len(ended) == 1


def test_a_buffer_serves_again_only_when_its_last_view_is_gone():
    with transferring(100) as transfers:
        view = transfers.buffer(1000)[10:].view("f2")
        place = view.ctypes.data - 10
        assert (other := transfers.buffer(1000)).ctypes.data != place
        del view
        assert transfers.buffer(1010).ctypes.data == place != other.ctypes.data


@given(
    st.binary(max_size=300),
    st.lists(st.tuples(st.none() | st.integers(0, 320), st.integers(0, 90)), max_size=20),
    st.sampled_from([0, 30, 1000]),
)
def test_a_remote_stream_reads_as_a_file_does(content, steps, window):
    with pytest.MonkeyPatch.context() as patch, transferring(window):
        patch.setattr(streams, "RANGE_BYTES", 7)
        remote = streams.RangeReader(lambda start, stop: content[start:stop], len(content), 200)
        files = io.BufferedReader(remote, 5), io.BytesIO(content)
        for place, size in steps:
            if place is not None:
                for file in files:
                    file.seek(place)
            assert files[0].read(size) == files[1].read(size)
