// What a submitter should know about work that was accepted.
import { formatDuration, formatList, type Applied } from '#contracts';
import { isJob, limitObstacleOf, noticesOnProjects, type Group, type Job } from '#domain/cluster';
import type { Call } from '../call.js';

const MAX_NOTICES = 10;

/** Only a hint, so it reads the state outside a turn. Work that has ended meanwhile gets none. */
export function noticeOn({ term }: Call, work: Job | Group | undefined): string | undefined {
  if (!work) return undefined;
  const { maxGraceMs } = term.cluster.rules;
  const obstacle = term.forecast.obstacleOf(work, term.ports.host.clock.now());
  const limit = limitObstacleOf(work);
  const notices = [
    limit && `cannot start until a limit is raised: ${limit}`,
    obstacle && `cannot start until a suitable node joins: ${obstacle}`,
    isJob(work) &&
      work.spec.graceMs > maxGraceMs &&
      `its grace period is cut to ${formatDuration(maxGraceMs)}, the most that this cluster gives`,
  ];
  return notices.filter(Boolean).join('; ') || undefined;
}

export function noticeOnJob(call: Call, id: string): string | undefined {
  return noticeOn(call, call.term.cluster.jobs.get(id));
}

/** Each notice once, after the names of the jobs and groups that it is about. */
function noticesOn(call: Call, all: readonly (Job | Group | undefined)[]): string[] {
  const names = new Map<string, string[]>();
  for (const work of all) {
    const notice = noticeOn(call, work);
    if (!work || !notice) continue;
    if (!names.has(notice) && names.size < MAX_NOTICES) names.set(notice, []);
    names.get(notice)?.push(isJob(work) ? (work.spec.name ?? work.id) : work.name);
  }
  return [...names].map(([notice, about]) => `${formatList(about)}: ${notice}`);
}

export function noticesOnJobs(call: Call, ids: readonly string[]): string[] {
  return noticesOn(
    call,
    ids.map((id) => call.term.cluster.jobs.get(id)),
  );
}

export function noticesOnApplied(call: Call, applied: readonly Applied[]): string[] | undefined {
  const { jobs, groups } = call.term.cluster;
  const notices = noticesOn(
    call,
    applied.map(({ kind, name }) =>
      kind === 'Job' ? jobs.get(name) : kind === 'Group' ? groups.get(name) : undefined,
    ),
  );
  const projects = applied.flatMap(({ kind, name }) => (kind === 'Project' ? name : []));
  notices.push(...noticesOnProjects(call.term.cluster, projects));
  return notices.length > 0 ? notices : undefined;
}
