import public_names


def test_no_public_name_is_lost_or_unrecorded():
    current, recorded = public_names.current(), public_names.recorded()
    assert not sorted(recorded - current), "These were released, and programs may depend on them."
    assert not sorted(public_names.shown(current) - recorded), "Run `make record-names` to promise these."
