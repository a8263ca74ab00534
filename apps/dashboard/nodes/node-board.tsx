import { useMemo, useState, type ReactNode } from 'react';
import type { NodeTile } from '#contracts';
import { useAnswer, useLive } from '../live/connection.js';
import { Choice, Search } from '../parts/controls.js';
import { formatCount, formatWord } from '../parts/format.js';
import { Panel } from '../parts/layout.js';
import { usePages } from '../parts/pager.js';
import { Empty, Loaded } from '../parts/states.js';
import { setParameters, useAt, useParameter } from '../shell/route.js';
import { NodeCard } from './node-card.js';
import { NodeMap } from './node-map.js';
import { statusOf, STATUSES, type Measure } from './status.js';
import { useMap } from './use-map.js';

const CARDS = 24;
const MEASURES: [Measure, string][] = [
  ['busiest', 'Fullest'],
  ['cpu', 'CPU'],
  ['memory', 'Memory'],
  ['gpu', 'GPUs'],
];

function statusesOf(tiles: NodeTile[]): [string, ReactNode][] {
  const counts = new Map(STATUSES.map((status) => [status, 0]));
  for (const tile of tiles) counts.set(statusOf(tile), (counts.get(statusOf(tile)) ?? 0) + 1);
  return [...counts].map(([status, count]) => [
    status,
    <>
      {formatWord(status)} <small>{formatCount(count)}</small>
    </>,
  ]);
}

/** The nodes on which a job or group that matches holds something. */
function useHeldBy(holder: string): { nodes: string[]; more: boolean } | undefined {
  const at = useAt();
  return useLive(['node.search', holder, at], async (client, signal) =>
    holder ? client.query('node.search', { holder, at }, { signal }) : { nodes: [], more: false },
  ).data;
}

interface CardsProps {
  names: string[];
  /** Its card takes the keyboard's focus, once. */
  picked: string | undefined;
  onFocused(): void;
}

function Cards({ names, picked, onFocused }: CardsProps): ReactNode {
  return (
    <Loaded answer={useAnswer('node.describe', { nodes: names })}>
      {({ nodes }) => (
        <div className="cards">
          {nodes.map((node) => (
            <NodeCard key={node.name} node={node} onFocused={node.name === picked ? onFocused : undefined} />
          ))}
        </div>
      )}
    </Loaded>
  );
}

function Board({ tiles }: { tiles: NodeTile[] }): ReactNode {
  const [search] = useParameter('search');
  const [status] = useParameter('state');
  const [shade, setShade] = useParameter('shade');
  const measure = MEASURES.find(([it]) => it === shade)?.[0] ?? 'busiest';
  const [picked, setPicked] = useState<string>();
  const statuses = useMemo(() => statusesOf(tiles), [tiles]);
  const held = useHeldBy(search);
  const found = useMemo(() => {
    const [wanted, holding] = [search.toLowerCase(), new Set(held?.nodes)];
    return tiles.filter(
      (tile) =>
        (status ? statusOf(tile) === status : tile.state !== 'RETIRED') &&
        (tile.name.toLowerCase().includes(wanted) || holding.has(tile.name)),
    );
  }, [tiles, search, status, held]);
  const { shown, pager, reveal } = usePages('page', found, CARDS);

  const tools = (
    <>
      <Search
        label="Search nodes or holders"
        value={search}
        onChange={(text) => setParameters({ search: text, page: '' })}
      />
      <Choice
        label="State"
        value={status}
        onChange={(state) => setParameters({ state, page: '' })}
        options={[['', 'All'], ...statuses]}
      />
      <Choice label="Shade by" value={measure} onChange={setShade} options={MEASURES} />
    </>
  );
  const onPick = (index: number): void => {
    reveal(index);
    setPicked(found[index]?.name);
  };
  return (
    <Panel title="Nodes" tools={tools}>
      {held?.more && (
        <p className="notice warn">Too many holders match to show all their nodes. Type more of the name.</p>
      )}
      {found.length === 0 ? (
        <Empty title="No node matches" />
      ) : (
        <div
          onBlur={({ currentTarget, relatedTarget }) =>
            currentTarget.contains(relatedTarget) || setPicked(undefined)
          }
        >
          <NodeMap tiles={found} measure={measure} onPick={onPick} />
          <Cards
            names={shown.map(({ name }) => name)}
            picked={picked}
            onFocused={() => setPicked(undefined)}
          />
          {pager}
        </div>
      )}
    </Panel>
  );
}

/** The map of all nodes, and a page of their cards. */
export function NodeBoard(): ReactNode {
  const none =
    useAt() === undefined ? (
      <Empty title="No node has joined">
        Add a machine with <code>berth worker</code>, or local ones with <code>berth up --workers 2</code>.
      </Empty>
    ) : (
      <Empty title="No node had joined" />
    );
  return (
    <Loaded answer={useMap()}>
      {({ tiles }) => (tiles.length === 0 ? <Panel title="Nodes">{none}</Panel> : <Board tiles={tiles} />)}
    </Loaded>
  );
}
