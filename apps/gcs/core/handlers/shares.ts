import { didYouMean } from '#contracts';
import { quotaOf, reject, ShareRows, ShareSurvey, type Cluster } from '#domain/cluster';
import { projectFor } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { first, pageOf } from '../paging.js';
import type { Term } from '../term.js';
import { inSlices } from './stored-objects.js';

/** A survey of fewer projects, jobs and attempts is made anew for each caller. */
const SHARED_FROM_ENTITIES = 2000;
/** A larger one is kept a millisecond for this many, so that callers take little of gcs's time together. */
const ENTITIES_PER_MS = 5;

const latest = new WeakMap<Term, { survey: Promise<ShareSurvey>; untilMs: number }>();

async function takeSurvey(call: Call): Promise<ShareSurvey> {
  const { cluster, ports } = call.term;
  const survey = new ShareSurvey(cluster, ports.host.clock.now());
  for await (const step of inSlices(call, survey.steps())) void step;
  return survey;
}

function surveyFor(call: Call): Promise<ShareSurvey> {
  const { term } = call;
  const { jobs, attempts, shares } = term.cluster;
  const { clock } = term.ports.host;
  const entities = jobs.size + attempts.size + shares.projects.size;
  const known = latest.get(term);
  if (entities >= SHARED_FROM_ENTITIES && known && clock.elapsedMs() < known.untilMs) return known.survey;
  latest.delete(term);
  if (entities < SHARED_FROM_ENTITIES) return takeSurvey(call);
  const keep = (): void => void (entry.untilMs = clock.elapsedMs() + entities / ENTITIES_PER_MS);
  const entry = { survey: takeSurvey(call).finally(keep), untilMs: Infinity };
  latest.set(term, entry);
  return entry.survey;
}

/** Any name is a project, but one that nothing mentions is more likely a slip. */
function checkKnown({ shares, tokens }: Cluster, project: string): void {
  if (project === 'default' || shares.projects.has(project) || shares.accountOf(project)) return;
  const names = [...tokens.byId.values()].flatMap(({ grant }) => grant.projects ?? []);
  if (names.includes(project)) return;
  const known = new Set([...names, ...shares.projects.keys(), ...[...shares.all()].map((it) => it.project)]);
  reject(
    'unknown-object',
    `project: ${project} is not applied, and has no token or recent work${didYouMean(project, known)}`,
  );
}

export const shareHandlers: Handlers<'shares'> = {
  async shares({ limit, ...view }, call) {
    const { projects } = call.caller;
    if (view.project !== undefined) projectFor(call.caller, view.project);
    const survey = await surveyFor(call);
    // The survey was taken outside any turn. This one comes back once all that it saw is committed.
    await call.read(
      (cluster) => view.project !== undefined && !projects && checkKnown(cluster, view.project),
    );
    const found = first(new ShareRows(survey, { ...view, projects }).all(), limit + 1);
    const { items, next } = pageOf(found, limit, ([key]) => key);
    const { capacity, halfLifeMs } = survey;
    return { capacity: quotaOf(capacity), halfLifeMs, rows: items.map(([, row]) => row), next };
  },
};
