export { compareReplays, type Compared, type Comparison, type Figures, type Replays } from './compare.js';
export { timelineOf, WAIT_BOUNDS_MS, waitHistograms, type Timeline } from './series.js';
export type { Span } from './spans.js';
export type { WaitFigures } from './waits.js';
