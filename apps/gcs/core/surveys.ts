import { ShareSurvey, type Cluster } from '#domain/cluster';
import type { Clock } from '#runtime';
import { Pacer } from './pacer.js';

/** A survey of fewer projects, jobs and attempts is made anew for each caller. */
const SHARED_FROM_ENTITIES = 2000;
/** A larger one is kept a millisecond for this many, so that callers take little of gcs's time together. */
const ENTITIES_PER_MS = 5;

interface Taken {
  survey: ShareSurvey;
  /** Where the ledger was when it began. */
  position: number;
}

/** Surveys of the shares, for queries and for samples. They are taken in slices, outside any turn. */
export class Surveys {
  private kept: { taken: Promise<Taken>; untilMs: number } | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly clock: Clock,
  ) {}

  get entities(): number {
    const { jobs, attempts, shares } = this.cluster;
    return jobs.size + attempts.size + shares.projects.size;
  }

  latest(): Promise<Taken> {
    const { clock, entities, kept } = this;
    if (entities >= SHARED_FROM_ENTITIES && kept && clock.elapsedMs() < kept.untilMs) return kept.taken;
    this.kept = undefined;
    if (entities < SHARED_FROM_ENTITIES) return this.take();
    const keep = (): void => void (entry.untilMs = clock.elapsedMs() + entities / ENTITIES_PER_MS);
    const entry = { taken: this.take().finally(keep), untilMs: Infinity };
    this.kept = entry;
    return entry.taken;
  }

  private async take(): Promise<Taken> {
    const { cluster, clock } = this;
    const { position } = cluster;
    const survey = new ShareSurvey(cluster, clock.now());
    await new Pacer(clock).each(survey.steps(), () => undefined);
    return { survey, position };
  }
}
