import type { ReactNode } from 'react';
import type { GroupSummary } from '#contracts';
import { formatWord } from '../parts/format.js';
import { Ago, Badge, Link } from '../parts/labels.js';
import { usePages } from '../parts/pager.js';
import { Table } from '../parts/table.js';

const ROWS = 50;

export function GroupTable({ groups, empty }: { groups: GroupSummary[]; empty?: ReactNode }): ReactNode {
  const { shown, pager } = usePages('page', groups, ROWS);
  return (
    <>
      <Table
        rows={shown}
        keyOf={({ name }) => name}
        empty={empty}
        columns={{
          Group: ({ name }) => <Link to="group" name={name} />,
          State: ({ state }) => <Badge state={state} />,
          Bundles: ({ placed, size }) => `${placed} of ${size} placed`,
          Strategy: ({ strategy }) => formatWord(strategy),
          Project: ({ project }) => project,
          Owner: ({ owner }) => owner,
          Created: ({ createdAtMs }) => <Ago atMs={createdAtMs} />,
        }}
      />
      {pager}
    </>
  );
}
