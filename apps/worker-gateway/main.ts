import { runService } from '#service';
import { WorkerGatewayModule } from './worker-gateway.module.js';
import { gatewaySettings } from './settings.js';

await runService('worker-gateway', gatewaySettings, WorkerGatewayModule);
