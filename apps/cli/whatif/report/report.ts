import { compareReplays, type Comparison, type PastNode, type Replays, type Skipped } from '#domain/whatif';

export interface Replayed extends Replays {
  /** Where the history came from, such as a file's name. */
  source: string;
  /** What is different in `after`, each in a few words: "16 more H100s". */
  changes?: string[];
  addedNodes?: PastNode[];
}

/** All that `berth whatif` has to say, and what `--json` prints. */
export interface Report extends Comparison {
  source: string;
  changes: string[];
  jobs: number;
  skipped: Skipped[];
  /** What the reader of the log assumed. */
  notes: string[];
  /** Nodes, of the history or added, that have no price. */
  unpricedNodes: number;
}

export function reportOf(replayed: Replayed): Report {
  const { source, changes = [], addedNodes = [], history } = replayed;
  const unpriced = [...history.nodes, ...addedNodes].filter(({ pricePerHour }) => pricePerHour === undefined);
  return {
    source,
    changes,
    jobs: history.jobs.length,
    ...compareReplays(replayed),
    skipped: history.skipped,
    notes: history.notes,
    unpricedNodes: new Set(unpriced.map(({ name }) => name)).size,
  };
}
