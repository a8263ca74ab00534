import type { ReactNode } from 'react';
import type { BerthClient } from '#client';
import { groupState, type GroupSummary } from '#contracts';
import { useLive } from '../live/connection.js';
import { Choice, Search } from '../parts/controls.js';
import { formatWord } from '../parts/format.js';
import { Heading } from '../parts/layout.js';
import { Empty, Loaded } from '../parts/states.js';
import { useAt, useParameter } from '../shell/route.js';
import { GroupTable } from './group-table.js';

const STATES = groupState
  .exclude(['REMOVED'])
  .options.map((state): [string, string] => [state, formatWord(state)]);

async function readGroups(
  client: BerthClient,
  at: number | undefined,
  signal: AbortSignal,
): Promise<GroupSummary[]> {
  const groups = [];
  for await (const group of client.groups({ at, signal })) groups.push(group);
  return groups.reverse();
}

export function GroupsPage(): ReactNode {
  const at = useAt();
  const [search, setSearch] = useParameter('search');
  const [state, setState] = useParameter('state');
  const matches = (group: GroupSummary): boolean =>
    (!state || group.state === state) &&
    [group.name, group.project, group.owner].some((text) =>
      text.toLowerCase().includes(search.toLowerCase()),
    );
  const tools = (
    <>
      <Search label="Search name, project or owner" value={search} onChange={setSearch} />
      <Choice label="State" value={state} onChange={setState} options={[['', 'All'], ...STATES]} />
    </>
  );
  const empty =
    search || state ? (
      <Empty title="No group matches" />
    ) : (
      <Empty title="No groups">
        Reserve bundles with <code>berth group create NAME --bundle cpu=1</code>.
      </Empty>
    );
  return (
    <>
      <Heading title="Groups" tools={tools} />
      <div className="panel">
        <Loaded answer={useLive(['group.list', at], (client, signal) => readGroups(client, at, signal))}>
          {(groups) => <GroupTable groups={groups.filter(matches)} empty={empty} />}
        </Loaded>
      </div>
    </>
  );
}
