import type { Checked, ShareHistory as Answer, ShareSeries } from '#contracts';
import type { Cluster, ShareSurvey } from '#domain/cluster';
import type { Host } from '#runtime';
import { Pacer } from '../pacer.js';
import type { Sample } from '../ports.js';
import type { Surveys } from '../surveys.js';
import type { Recorder } from './recorder.js';

const SHORTEST_PAUSE_MS = 4000;
/** A survey waits a millisecond for this many entities, which keeps it near 1% of gcs's time. */
const ENTITIES_PER_MS = 3;

/** No project has an empty name, or a space in its name. The cluster's series has its capacity as a fourth figure. */
const seriesOf = (project: string, resource: string): string => `${project} ${resource}`;

/** What each project was entitled to, held and waited for, over time. */
export class ShareHistory {
  private measured = { series: {} as Sample['series'], position: -1 };
  private dueAtMs = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly host: Host,
    private readonly surveys: Surveys,
    private readonly recorder: Recorder,
  ) {}

  async sampleIfDue(): Promise<void> {
    const { clock, log } = this.host;
    if (clock.elapsedMs() < this.dueAtMs) return;
    this.dueAtMs = clock.elapsedMs() + Math.max(SHORTEST_PAUSE_MS, this.surveys.entities / ENTITIES_PER_MS);
    try {
      if (this.measured.position !== this.cluster.position) {
        const { survey, position } = await this.surveys.latest();
        this.measured = { series: await this.seriesIn(survey), position };
      }
    } catch (err) {
      return log.error({ err }, 'cannot survey the shares');
    }
    await this.recorder.record(this.measured.series);
  }

  async read({ projects, resource, points, ...asked }: Checked<'shares.history'>): Promise<Answer> {
    const untilMs = Math.min(asked.untilMs ?? Infinity, this.host.clock.now());
    const period = { fromMs: untilMs - (asked.periodMs ?? untilMs), untilMs };
    const names = ['', ...projects].map((project) => seriesOf(project, resource));
    const samples = await this.recorder.read(period, names, points);
    const column = (project: string, at: number): number[] =>
      samples.map(({ series }) => Math.round(series[seriesOf(project, resource)]?.[at] ?? 0));
    const figuresOf = (project: string): ShareSeries => ({
      entitled: column(project, 0),
      held: column(project, 1),
      waiting: column(project, 2),
    });
    return {
      spans: samples.map(({ fromMs, untilMs }) => ({ fromMs, untilMs })),
      cluster: { ...figuresOf(''), capacity: column('', 3) },
      projects: projects.map((project) => ({ project, ...figuresOf(project) })),
    };
  }

  /** An idle project has none. */
  private async seriesIn({ top, projects, capacity }: ShareSurvey): Promise<Sample['series']> {
    const series: Sample['series'] = {};
    await new Pacer(this.host.clock).each([top, ...projects.values()], (share) => {
      const figures = [share.entitled, share.held, share.waiting, ...(share === top ? [capacity] : [])];
      for (const resource of new Set(figures.flatMap((amounts) => [...amounts.keys()])))
        series[seriesOf(share.name, resource)] = figures.map((it) => Math.round(it.get(resource) ?? 0));
    });
    return series;
  }
}
