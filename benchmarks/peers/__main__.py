"""rag-monitor beside other tools.

    python -m benchmarks.peers install [PEER...]
    python -m benchmarks.peers judging [PEER...] [--repeat 3] [--cases 100]

`install` puts each peer's pinned version in an environment of its own, in ~/.cache/rag-monitor/tools/peers or under
RAG_MONITOR_TOOLS. promptfoo needs `micromamba`, for Node. `benchmarks.sas`, `benchmarks.generation calls` and
`benchmarks.traces --phoenix` use the same environments. Every comparison runs with loopback as its only network.

`judging` has each tool score the same cases for correctness, faithfulness and context relevance, 16 at a time, against
a stand-in judge that takes 0.5 s a call. It measures cost, not quality. Times are for the whole process.
"""

import argparse

from benchmarks.peers import environments, judging


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["install", "judging"])
    parser.add_argument("peers", nargs="*", metavar="PEER", help="all, unless some are named")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each tool, taken in turn; the median is shown")
    parser.add_argument("--cases", type=int, default=100)
    options = parser.parse_args()
    known = environments.PEERS if options.what == "install" else judging.PEERS
    if set(options.peers) - set(known):
        parser.error(f"the peers are {', '.join(known)}")
    if options.what == "install":
        for peer in options.peers or known:
            print(f"Installing {peer} in {environments.FOLDER / peer}", flush=True)
            environments.install(peer)
    else:
        environments.leave_the_network()
        judging.compare(options.peers or known, options.cases, options.repeat)


if __name__ == "__main__":
    main()
