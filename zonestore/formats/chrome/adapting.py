"""Corrects the labels and threads of a batch for a producer, before they get the numbers of the whole file."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.chrome.batch import LABEL_TEXTS, Batch, Events
from zonestore.formats.chrome.producer import Move, Producer
from zonestore.formats.chrome.rules import Subjects, found_in, text_in
from zonestore.native.arrays import group_rows, unique

_BYTES = pa.large_binary()


def adapted(batch: Batch, producer: Producer) -> Batch:
    """Labels and threads may then repeat."""
    if not (len(batch.labels.rows) and (producer.trimmed or producer.from_arguments or producer.move)):
        return batch
    texts = {name: batch.label_texts(name) for name in LABEL_TEXTS}
    for name, pattern in producer.trimmed.items():
        texts[name] = pc.replace_substring_regex(texts[name], pattern, "")

    zones, edges = batch.zones.rows, batch.edges.rows
    begins = np.flatnonzero(edges["label"] >= 0)
    old_labels = np.append(zones["label"], edges["label"][begins])
    args = pa.concat_arrays([batch.zones.texts, batch.edges.texts.take(begins)])
    stated = {name: text_in(args, pattern) for name, pattern in producer.from_arguments.items()}
    if producer.move:
        batch = _moved(batch, producer.move)
    threads = np.append(zones["thread"], edges["thread"][begins])

    labels, firsts = group_rows([old_labels, threads, *(own.dictionary_encode() for own in stated.values())])
    zones["label"], edges["label"][begins] = labels[: len(zones)], labels[len(zones) :]
    rows = batch.labels.rows[old_labels[firsts]]
    rows["thread"] = threads[firsts]
    texts = {name: own.take(old_labels[firsts]) for name, own in texts.items()}
    texts |= {name: pc.coalesce(own.take(firsts), texts[name]) for name, own in stated.items()}
    interleaved = np.arange(len(texts) * len(rows)).reshape(len(texts), -1).T.ravel()
    return replace(batch, labels=Events(rows, pa.concat_arrays(list(texts.values())).take(interleaved)))


def _moved(batch: Batch, move: Move) -> Batch:
    """Gives zones their new threads, and drops those threads that no event has any more."""
    zones = batch.zones.rows
    chosen = np.flatnonzero(Subjects.of_batch(batch, ()).meeting(move.zones)[zones["label"]])
    keys = batch.threads.take(zones["thread"][chosen])
    source = batch.zones.texts.take(chosen) if move.source == "args" else found_in(keys, r"(?s)\x00(?P<tid>.*)")
    pieces = (
        keys if move.splits else found_in(keys, r"^(?P<pid>[^\x00]*)"),
        b"\0",
        found_in(source, move.pattern),
        move.suffix.encode(),
        b"",
    )
    moved = pc.binary_join_element_wise(*(pa.scalar(p, _BYTES) if isinstance(p, bytes) else p for p in pieces))
    encoded = pc.coalesce(moved, keys).dictionary_encode()
    zones["thread"][chosen] = len(batch.threads) + encoded.indices.to_numpy()

    events = [own.rows for own in (batch.metadata, batch.zones, batch.edges, batch.flows, batch.marks)]
    used = unique(np.concatenate([rows["thread"] for rows in events]))
    for rows in events:
        rows["thread"] = used.searchsorted(rows["thread"])
    return replace(batch, threads=pa.concat_arrays([batch.threads, encoded.dictionary]).take(used))
