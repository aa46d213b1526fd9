"""What a query reads when its runs do not fit in memory."""

from evalledger.projections import query


def test_scores_reads_each_run_once_though_none_is_kept(lab, monkeypatch):
    table = "subject,item,score\n" + "".join(f"{s},a,1\n{s},b,\n{s},c,0\n" for s in "xyz")
    lab("import", lab.write("t.csv", table))
    monkeypatch.setenv("EVALLEDGER_CACHE", "off")
    kept = lab("scores").stdout
    read, read_episodes = [], query.read_episodes

    def counting(snapshot, run, rules_named):
        read.append(run)
        return read_episodes(snapshot, run, rules_named)

    monkeypatch.setattr(query, "read_episodes", counting)
    monkeypatch.setattr(query, "KEPT_BYTES", 0)
    monkeypatch.setattr(query, "KEPT_MEASUREMENTS", 0)
    assert lab("scores").stdout == kept
    assert kept.partition("In no figure")[2].count("not_measured") == 3
    assert len(read) == len(set(read)) == 3
