import { useEffect, useMemo, useState, type ReactNode } from 'react';
import type { GroupSummary, JobSummary, Load, NodeTile } from '#contracts';
import { describeNode, loadOf, summarizeGroup, summarizeJob, tileOf, type Cluster } from '#domain/cluster';
import { GAUGES } from '../cluster/gauges.js';
import { GroupTable } from '../groups/group-table.js';
import { JobTable } from '../jobs/job-table.js';
import { useConnection } from '../live/connection.js';
import { sleep } from '../live/time.js';
import { NodeBoard } from '../nodes/node-board.js';
import { NodeCards } from '../nodes/node-card.js';
import { inOrder } from '../nodes/status.js';
import { formatCount } from '../parts/format.js';
import { Figure, Panel } from '../parts/layout.js';
import { Empty, Failed, Loading } from '../parts/states.js';
import { TimeMachine } from './time-machine.js';

const LISTED_JOBS = 25;
const NODES_PER_STEP = 1000;

interface Past {
  position: number;
  cluster: Cluster;
  load: Load;
  tiles: NodeTile[];
  jobs: JobSummary[];
  jobCount: number;
  groups: GroupSummary[];
}

/** Each walk over a large cluster takes a frame or two, so the page gets a turn between them. */
async function survey(cluster: Cluster, signal: AbortSignal): Promise<Past> {
  const step = async <T,>(walk: () => T): Promise<T> => {
    await sleep(0);
    signal.throwIfAborted();
    return walk();
  };
  const nodes = [...cluster.nodes.values()];
  const tiles: NodeTile[] = [];
  while (tiles.length < nodes.length) {
    const next = nodes.slice(tiles.length, tiles.length + NODES_PER_STEP);
    tiles.push(...(await step(() => next.map((node) => tileOf(cluster, node)))));
  }
  return {
    position: cluster.position,
    cluster,
    load: await step(() => loadOf(cluster)),
    tiles: await step(() => inOrder(tiles)),
    jobs: [...cluster.jobs.values()].slice(-LISTED_JOBS).reverse().map(summarizeJob),
    jobCount: cluster.jobs.size,
    groups: [...cluster.groups.values()].reverse().map(summarizeGroup),
  };
}

function PastView({ past: { cluster, load, tiles, jobs, jobCount, groups } }: { past: Past }): ReactNode {
  return (
    <>
      <div className="figures">
        {GAUGES.map(({ title, format, valueOf, captionOf }) => (
          <Figure key={title} title={title} value={format(valueOf(load))} of={captionOf(load)} />
        ))}
      </div>
      <NodeBoard
        tiles={tiles}
        empty={<Empty title="No node had joined" />}
        cards={(names, pick) => {
          const nodes = names.flatMap((name) => cluster.nodes.get(name) ?? []);
          return <NodeCards nodes={nodes.map((node) => describeNode(cluster, node))} pick={pick} />;
        }}
      />
      <Panel
        title="Unfinished jobs"
        tools={jobCount > jobs.length && `The newest ${jobs.length} of ${formatCount(jobCount)}`}
      >
        <JobTable jobs={jobs} empty={<Empty title="No job was waiting or running" />} />
      </Panel>
      {groups.length > 0 && (
        <Panel title="Groups">
          <GroupTable groups={groups} />
        </Panel>
      )}
    </>
  );
}

export function PastCluster({ position }: { position: number }): ReactNode {
  const { client } = useConnection();
  const [machine, setMachine] = useState(() => new TimeMachine(client));
  const [past, setPast] = useState<Past | Error>();
  const [progress, setProgress] = useState(0);
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    machine
      .visit(position, { signal, onProgress: (fraction) => setProgress(Math.round(100 * fraction)) })
      .then((cluster) => survey(cluster, signal))
      .then(setPast, (error: Error) => signal.aborted || setPast(error));
    return () => leaving.abort();
  }, [machine, position]);
  // Drawn once for each arrival: on the way to the next, the machine changes the cluster under it.
  const view = useMemo(() => past && !(past instanceof Error) && <PastView past={past} />, [past]);

  const restart = (): void => {
    setPast(undefined);
    setMachine(new TimeMachine(client));
  };
  if (past instanceof Error) return <Failed error={past} retry={restart} />;
  const isStale = past?.position !== position;
  return (
    <div className="past">
      {isStale && <Loading>Replaying the ledger… {progress}%</Loading>}
      <div className="stack" aria-busy={isStale} inert={isStale} data-position={past?.position}>
        {view}
      </div>
    </div>
  );
}
