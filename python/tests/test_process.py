import os

import pytest
from worker import PATIENCE_SECONDS, groups, piece, records

# The host is made to look for progress often, so that these tests need not wait for seconds.
WATCHED = """
    import kmr, kmr._host

    kmr._host._SECONDS_BETWEEN_LOOKS = 0.01
    gate = open("../gate", "rb", buffering=0)

    def step(key, values):
        while order := gate.read(1).strip():
            if order == b"r":
                next(values)
            elif order == b"c":
                kmr.count("a", "b")
            else:
                yield key, 1
"""


def test_progress_is_sent_only_when_the_step_moves(host, tmp_path):
    (tmp_path / "0").mkdir()
    os.mkfifo(tmp_path / "0" / "gate")
    with open(tmp_path / "0" / "gate", "r+b", buffering=0) as gate:
        worker = host(WATCHED, role="reducer")
        worker.start()
        worker.send(groups(("a", [1, 2, 3])), (b"E", b""))
        for order in [b"", b"r", b"c", b"y", b"y"]:
            gate.write(order)
            assert worker.receive() == ("P", b"")
            # One move may be seen in two looks.
            if worker.has_sent(0.1):
                assert worker.receive() == ("P", b"")
                assert not worker.has_sent(0.1)
        gate.write(b" ")
        assert worker.answer().records == [("a", 1)] * 2
        assert not worker.has_sent(0.1)


@pytest.mark.parametrize("options", [{}, {"batchSize": 2}, {"rejects": 5, "batchSize": 2}, {"rejects": 5}])
@pytest.mark.parametrize(("ending", "status"), [("return 'child'", 0), ("sys.exit(3)", 3), ("1 / 0", 1)])
def test_a_forked_child_never_takes_the_hosts_place(host, options, ending, status):
    source = f"""
        import os, sys

        def step(given):
            print("called")
            if os.fork() == 0:
                {ending}
            return "status", os.waitstatus_to_exitcode(os.wait()[1])
    """
    worker = host(source, **options)
    answer = worker.task(piece(), records(*"abcd"))
    calls = 4 // options.get("batchSize", 1)
    assert answer.records == [("status", status)] * calls
    assert worker.log() == "called\n" * calls


def test_a_command_does_not_inherit_the_pipes(host):
    source = """
        import os, stat

        def step(line):
            for descriptor in range(3, 256):
                try:
                    if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                        yield "inheritable", os.get_inheritable(descriptor)
                except OSError:
                    pass
    """
    assert host(source).task(records("")).records == [("inheritable", False)] * 2


def test_what_was_printed_is_in_the_log_before_the_answer(host):
    worker = host("def step(line): print(line, end='')")
    worker.task(records("é\udcff\ud800"))
    assert worker.log() == "é\\udcff\\ud800"


@pytest.mark.parametrize("in_task", [False, True])
def test_the_host_exits_when_its_input_ends(host, in_task):
    source = """
        import threading

        threading.Thread(target=threading.Event().wait).start()

        def step(lines):
            list(lines)
    """
    worker = host(source, wholeTask=True)
    if in_task:
        worker.start()
    worker.input.close()
    assert worker.process.wait(PATIENCE_SECONDS) == 0
