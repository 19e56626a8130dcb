import json

import public_interface


def test_nothing_public_disappears_and_all_that_is_new_is_recorded():
    recorded, current = set(json.loads(public_interface.RECORD.read_text())), set(public_interface.promises())
    assert recorded - current == set(), "programs rely on these"
    assert current - recorded == set(), "if these are meant to stay for ever, run `make interface`"
