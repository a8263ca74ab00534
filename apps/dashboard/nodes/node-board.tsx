import { useMemo, useState, type ReactNode } from 'react';
import type { NodeTile } from '#contracts';
import { Choice, Search } from '../parts/controls.js';
import { formatCount, formatWord } from '../parts/format.js';
import { Panel } from '../parts/layout.js';
import { usePages } from '../parts/pager.js';
import { Empty } from '../parts/states.js';
import { useParameter } from '../shell/route.js';
import { NodeMap } from './node-map.js';
import { statusOf, STATUSES, type Measure } from './status.js';

const CARDS = 24;
const MEASURES: [Measure, string][] = [
  ['busiest', 'Fullest'],
  ['cpu', 'CPU'],
  ['memory', 'Memory'],
  ['gpu', 'GPUs'],
];

/** A new object for each pick, so that picking the same node again shows it again. */
export type Pick = { name?: string };

interface Props {
  tiles: NodeTile[];
  empty: ReactNode;
  cards(names: string[], pick: Pick): ReactNode;
}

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

/** The map of all nodes, and a page of their cards: of the present, or of some moment in the past. */
export function NodeBoard({ tiles, empty, cards }: Props): ReactNode {
  const [search, setSearch] = useParameter('search');
  const [status, setStatus] = useParameter('state');
  const [measure, setMeasure] = useState<Measure>('busiest');
  const [pick, setPick] = useState<Pick>({});
  const statuses = useMemo(() => statusesOf(tiles), [tiles]);
  const found = useMemo(() => {
    const wanted = search.toLowerCase();
    return tiles.filter(
      (tile) =>
        (status ? statusOf(tile) === status : tile.state !== 'RETIRED') &&
        tile.name.toLowerCase().includes(wanted),
    );
  }, [tiles, search, status]);
  const { shown, pager, reveal } = usePages('page', found, CARDS);

  if (tiles.length === 0) return <Panel title="Nodes">{empty}</Panel>;
  const tools = (
    <>
      <Search label="Search nodes" value={search} onChange={setSearch} />
      <Choice label="State" value={status} onChange={setStatus} options={[['', 'All'], ...statuses]} />
      <Choice label="Shade by" value={measure} onChange={setMeasure} options={MEASURES} />
    </>
  );
  const onPick = (index: number): void => {
    reveal(index);
    setPick({ name: found[index]?.name });
  };
  return (
    <Panel title="Nodes" tools={tools}>
      {found.length === 0 ? (
        <Empty title="No node matches" />
      ) : (
        <>
          <NodeMap tiles={found} measure={measure} onPick={onPick} />
          {cards(
            shown.map(({ name }) => name),
            pick,
          )}
          {pager}
        </>
      )}
    </Panel>
  );
}
