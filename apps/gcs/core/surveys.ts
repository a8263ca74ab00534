import { ShareSurvey, type Cluster } from '#domain/cluster';
import type { Clock } from '#runtime';
import { KeptWalk } from './kept-walk.js';
import { Pacer } from './pacer.js';

/** A survey of fewer projects, jobs and attempts is made anew for each caller. */
const SHARED_FROM_ENTITIES = 2000;

interface Taken {
  survey: ShareSurvey;
  /** Where the ledger was when it began. */
  position: number;
}

/** Surveys of the shares, for queries and for samples. They are taken in slices, outside any turn. */
export class Surveys {
  private readonly walk: KeptWalk<Taken>;

  constructor(
    private readonly cluster: Cluster,
    private readonly clock: Clock,
  ) {
    this.walk = new KeptWalk(clock, () => this.take());
  }

  get entities(): number {
    const { jobs, attempts, shares } = this.cluster;
    return jobs.size + attempts.size + shares.projects.size;
  }

  latest(): Promise<Taken> {
    const { entities } = this;
    return entities < SHARED_FROM_ENTITIES ? this.take() : this.walk.resultFor(entities);
  }

  private async take(): Promise<Taken> {
    const { cluster, clock } = this;
    const { position } = cluster;
    const survey = new ShareSurvey(cluster, clock.now());
    await new Pacer(clock).each(survey.steps(), () => undefined);
    return { survey, position };
  }
}
