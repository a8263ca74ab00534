import {
  didYouMean,
  eventData,
  ledgerFormat,
  type Checked,
  type GroupDetail,
  type LedgerEntry,
} from '#contracts';
import {
  createGroup,
  describeGroup,
  reject,
  removeGroup,
  summarizeGroup,
  type Cluster,
  type Group,
} from '#domain/cluster';
import { projectFor, sees } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { eventsBetween } from '../history/find-events.js';
import { entryBytes } from '../ledger/event-pages.js';
import { noticeOn } from './notices.js';
import { checkDemands } from './validation.js';
import { first, fitPage, pageOf } from '../paging.js';

const GROUP_EVENTS = Object.keys(eventData).filter((type) => /^(group|bundle)\./.test(type));

export function liveGroup({ caller }: Call, { groups }: Cluster, name: string): Group | undefined {
  const group = groups.get(name);
  return group && sees(caller, group) ? group : undefined;
}

async function removedGroup(call: Call, name: string, before = Infinity): Promise<GroupDetail> {
  const { term, caller } = call;
  const removed = await term.readModel.group(name, caller.projects, Math.min(before, call.position + 1));
  if (removed) return removed;
  if (call.moment || before < Infinity)
    reject('unknown-group', `no group was named ${name} by position ${Math.min(before - 1, call.position)}`);
  const names = await call.read(({ groups }) =>
    [...groups.values()].filter((group) => sees(caller, group)).map((group) => group.name),
  );
  return reject('unknown-group', `no group is named ${name}${didYouMean(name, names)}`);
}

async function findGroup(
  call: Call,
  { group: name, before = Infinity, waitMs }: Checked<'group.get'>,
): Promise<GroupDetail> {
  const isSettled = (cluster: Cluster): boolean =>
    (liveGroup(call, cluster, name)?.state ?? 'CREATED') === 'CREATED';
  const describe = (cluster: Cluster): GroupDetail | undefined => {
    const group = liveGroup(call, cluster, name);
    return group && group.position < before ? describeGroup(group) : undefined;
  };
  const focus = { groups: [name], related: true };
  return (
    (await call.readWhen(`group ${name}`, waitMs, isSettled, describe, focus)) ??
    removedGroup(call, name, before)
  );
}

export const groupHandlers: Handlers<
  'group.create' | 'group.remove' | 'group.get' | 'group.events' | 'group.list'
> = {
  async 'group.create'(request, call) {
    const project = projectFor(call.caller, request.project);
    checkDemands(call.caller, request.bundles, 'bundles.');
    await call.decide((context) => createGroup(context, project, request));
    return { notice: noticeOn(call, call.term.cluster.groups.get(request.name)) };
  },

  async 'group.remove'({ group: name, note }, call) {
    const wasLive = await call.decide(function* (context) {
      const group = liveGroup(call, context.cluster, name);
      if (group) yield* removeGroup(context, group, note);
      return group !== undefined;
    });
    if (!wasLive) await removedGroup(call, name);
    return {};
  },

  'group.get': (input, call) => findGroup(call, input),

  async 'group.events'({ limit, ...input }, call) {
    const { name, position, project } = await findGroup(call, input);
    const filter = { about: [name], types: GROUP_EVENTS, projects: [project] };
    let entries: LedgerEntry[] = [];
    for await (const page of eventsBetween(call.term, filter, position - 1, call.position)) {
      // What follows is of a later group with the same name.
      const end = page.findIndex((entry) => ledgerFormat.decode(entry).type === 'group.removed');
      entries = [...entries, ...(end < 0 ? page : page.slice(0, end + 1))].slice(-limit);
      if (end >= 0) break;
    }
    return { entries: fitPage(entries.reverse(), entryBytes) };
  },

  async 'group.list'({ after = 0, limit }, call) {
    const isListed = (group: Group): boolean => group.position > after && sees(call.caller, group);
    const then = call.moment ? [...(await call.outline()).groups] : [];
    const names = then.flatMap(([name, position]) => (position > after ? name : []));
    // Which of them the caller may see shows only in the excerpt.
    const focus = { groups: call.caller.projects ? names : names.slice(0, limit + 1) };
    const found = await call.readAt(focus, ({ groups }) =>
      first(groups.values(), limit + 1, isListed).map(summarizeGroup),
    );
    const { items, next } = pageOf(found, limit, ({ position }) => position);
    return { groups: items, next };
  },
};
