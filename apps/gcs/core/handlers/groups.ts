import { didYouMean, type GroupDetail } from '#contracts';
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
import { noticeOn } from './notices.js';
import { checkDemands } from './validation.js';
import { first, pageOf } from '../paging.js';

export function liveGroup({ caller }: Call, { groups }: Cluster, name: string): Group | undefined {
  const group = groups.get(name);
  return group && sees(caller, group) ? group : undefined;
}

async function removedGroup(call: Call, name: string): Promise<GroupDetail> {
  const { term, caller } = call;
  const removed = await term.readModel.group(name, caller.projects);
  if (removed) return removed;
  const names = await call.read(({ groups }) =>
    [...groups.values()].filter((group) => sees(caller, group)).map((group) => group.name),
  );
  return reject('unknown-group', `no group is named ${name}${didYouMean(name, names)}`);
}

export const groupHandlers: Handlers<'group.create' | 'group.remove' | 'group.get' | 'group.list'> = {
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

  async 'group.get'({ group: name, waitMs }, call) {
    const isSettled = (cluster: Cluster): boolean =>
      (liveGroup(call, cluster, name)?.state ?? 'CREATED') === 'CREATED';
    const live = await call.readWhen(`group ${name}`, waitMs, isSettled, (cluster) => {
      const group = liveGroup(call, cluster, name);
      return group && describeGroup(group);
    });
    return live ?? removedGroup(call, name);
  },

  async 'group.list'({ after = 0, limit }, call) {
    const isListed = (group: Group): boolean => group.position > after && sees(call.caller, group);
    const found = await call.read(({ groups }) =>
      first(groups.values(), limit + 1, isListed).map(summarizeGroup),
    );
    const { items, next } = pageOf(found, limit, ({ position }) => position);
    return { groups: items, next };
  },
};
