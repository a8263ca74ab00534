import { formatBytes, type StorageUsage } from '#contracts';
import { formatTable } from './table.js';

type Row = [name: string, bytes: number];

const table = (heading: string, rows: Row[]): Promise<string> =>
  formatTable(rows, { [heading]: ([name]) => name, SIZE: ([, bytes]) => formatBytes(bytes) });

export async function formatStorage({
  database,
  blobStore,
  archivedPosition,
}: StorageUsage): Promise<string> {
  const inDatabase = await table('DATABASE', [
    ['ledger', database.ledgerBytes],
    ['read model', database.readModelBytes],
    ['snapshots', database.snapshotsBytes],
    ['output', database.outputBytes],
    ['blobs', database.blobsBytes],
    ['replies', database.repliesBytes],
    ['other', database.otherBytes],
    ['total', database.totalBytes],
  ]);
  const inBlobs = await table(blobStore.kind === 's3' ? 'BLOBS, IN S3' : 'BLOBS, IN THE DATABASE', [
    ['output', blobStore.outputBytes],
    ['input', blobStore.inputBytes],
    ['files', blobStore.filesBytes],
    [archivedPosition > 0 ? `archive, to position ${archivedPosition}` : 'archive', blobStore.archiveBytes],
  ]);
  return `${inDatabase}\n\n${inBlobs}`;
}
