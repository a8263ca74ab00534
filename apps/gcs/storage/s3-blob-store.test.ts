import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { S3BlobStore } from './s3-blob-store.js';

it('deletes what an earlier check of the bucket left when it broke off', async () => {
  const objects = new Set<string>();
  let deletes = false;
  const server = createServer(({ method, url = '' }, response) => {
    const [key = ''] = url.split('?');
    if (method === 'PUT') objects.add(key);
    if (method === 'DELETE' && deletes) objects.delete(key);
    if (method === 'DELETE' && !deletes) response.statusCode = 403;
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const start = () =>
    new S3BlobStore({
      url: 's3://berth/site',
      endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
      credentials: { accessKeyId: 'a', secretAccessKey: 'b' },
    }).refusal();

  await start();
  await expect.poll(() => objects.size, { timeout: 30_000 }).toBe(1);
  deletes = true;
  await start();
  await expect.poll(() => objects.size, { timeout: 30_000 }).toBe(0);
});
