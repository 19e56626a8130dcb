"""Events of Chrome JSON, and two views of the trace that they give."""


def zone(name, ts, dur, cat=None, pid=100, tid=1, **args):
    return {"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args}


def named(what, name, pid, tid=0):
    return {"ph": "M", "name": f"{what}_name", "pid": pid, "tid": tid, "args": {"name": name}}


def flow(phase, cat, id, ts, pid=100, tid=1, **members):
    return {"ph": phase, "cat": cat, "id": id, "ts": ts, "pid": pid, "tid": tid, **members}


def by_name(trace, *columns, **filters):
    return {row[0]: row[1:] for row in trace.search(**filters).select("name", *columns).rows()}


def stacks(trace):
    return trace.search(kind="gpu", role="work", stack=True)["stack"].to_list()
