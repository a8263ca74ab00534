import type { WaitExplanation } from '#contracts';
import { type Bundle, nothingUsed } from '../../cluster/index.js';
import { tally } from '../nodes/causes.js';
import { refusalOf } from '../nodes/filters.js';
import { seatAll } from '../nodes/seat-all.js';
import type { Vacancy } from '../nodes/vacancy.js';
import { bundlesOf, GroupTrial } from '../planner/group-trial.js';
import type { Scene } from '../planner/scene.js';
import type { Work } from '../queue/work.js';
import { workerNotes, workNotes } from './notes.js';

/** Tries the work on the bundles as given, and counts why each refuses. */
function tryOn(
  { desk, cluster }: Scene,
  { lane }: Work,
  bundles: readonly Bundle[],
  vacancies: ReadonlyMap<string, Vacancy>,
): WaitExplanation & { unsure: boolean } {
  const chooser = desk.chooser(lane, true);
  const trial = new GroupTrial(bundles, vacancies, new Map(), chooser);
  const verdicts = bundles.flatMap((bundle) => {
    const vacancy = vacancies.get(bundle.node?.name ?? '');
    return lane.ask.distinct.flatMap((demand) => {
      const spot = vacancy && trial.fit(bundle, vacancy, demand);
      return vacancy ? [[vacancy, typeof spot === 'string' ? spot : undefined] as const] : [];
    });
  });
  const size = lane.ask.demands.length;
  const need = size > 1 ? `needs room for ${size} tasks at once; ` : '';
  return {
    prospect: typeof seatAll(trial, lane.ask) === 'string' ? 'wait' : 'fits',
    summary: `${need}in group ${lane.ask.group}, ${tally(
      verdicts.map(([, cause]) => cause),
      'bundle',
    )}`,
    details: [...workerNotes(cluster, verdicts), ...chooser.reasons],
    timedOut: chooser.timedOut,
    unsure: chooser.unsure,
  };
}

function opened(vacancy: Vacancy): Vacancy {
  const limits = { withheldBytes: undefined, reportedBytes: undefined, freeTasks: Infinity };
  return { ...vacancy, ...limits, draining: false, paused: false };
}

export function explainInGroup(scene: Scene, work: Work): WaitExplanation {
  const { ask } = work.lane;
  const bundles = bundlesOf(scene.cluster, ask);
  const { unsure: _, ...now } = tryOn(scene, work, bundles, scene.fleet.vacancies);
  now.details.unshift(...workNotes(work));
  if (now.prospect === 'fits') return now;
  const never = ['its bundles could not hold it even if they were empty'];
  if (bundles.some(({ node }) => !node)) {
    const sizes = ask.distinct.map(({ cpuMillis, memoryBytes, custom }) => ({
      cpuMillis,
      memoryBytes,
      custom,
    }));
    const causes = bundles.flatMap(({ demand: free }) =>
      sizes.map((size) => refusalOf({ node: '', labels: {}, free, freeTasks: 1, gpus: [] }, size, 'task')),
    );
    if (causes.every(Boolean))
      return {
        ...now,
        prospect: 'never',
        summary: `in group ${ask.group}, ${tally(causes, 'bundle')}`,
        details: never,
      };
    const summary = `group ${ask.group} is waiting for nodes`;
    return {
      ...now,
      summary,
      details: bundles.some(({ node }) => node) ? [now.summary, ...now.details] : [],
    };
  }
  const nodes = bundles.flatMap(({ node }) => scene.fleet.vacancies.get(node?.name ?? '') ?? []);
  const { unsure, ...empty } = tryOn(
    scene,
    work,
    bundles.map((bundle) => ({ ...bundle, used: nothingUsed(), attempts: new Set() })),
    new Map(nodes.map((vacancy) => [vacancy.node, opened(vacancy)])),
  );
  if (empty.prospect === 'fits' || unsure) return now;
  return { ...empty, prospect: 'never', details: [...workNotes(work), ...never, ...empty.details] };
}
