import { didYouMean } from '#contracts';
import { quotaOf, reject, ShareRows, type Cluster } from '#domain/cluster';
import { projectFor, type Caller } from '../access/caller.js';
import type { Handlers } from '../call.js';
import { first, pageOf } from '../paging.js';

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

/** As in `shares`, a caller sees the figures of its projects and of those above them. */
function checkVisible({ shares }: Cluster, caller: Caller, projects: string[]): void {
  const above = new Set(caller.projects?.flatMap((own) => shares.tree.lineOf(own).map(({ name }) => name)));
  for (const project of projects) if (!above.has(project)) projectFor(caller, project);
}

export const shareHandlers: Handlers<'shares' | 'shares.history'> = {
  async shares({ limit, ...view }, call) {
    const { projects } = call.caller;
    if (view.project !== undefined) projectFor(call.caller, view.project);
    const { survey } = await call.term.surveys.latest();
    // The survey was taken outside any turn. This one comes back once all that it saw is committed.
    await call.read(
      (cluster) => view.project !== undefined && !projects && checkKnown(cluster, view.project),
    );
    const found = first(new ShareRows(survey, { ...view, projects }).all(), limit + 1);
    const { items, next } = pageOf(found, limit, ([key]) => key);
    const { capacity, halfLifeMs } = survey;
    return { capacity: quotaOf(capacity), halfLifeMs, rows: items.map(([, row]) => row), next };
  },

  async 'shares.history'(input, call) {
    await call.read((cluster) => checkVisible(cluster, call.caller, input.projects));
    return call.term.shareHistory.read(input);
  },
};
