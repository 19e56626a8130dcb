"""Programs for a CUDA GPU. Each takes a source of random inputs, and returns its step and how many to record."""

import torch
from torch import nn
from torch.nn import functional


def diffusion(_):
    """Denoises an image with a small U-Net in half precision. Every step is the same."""

    def block(inputs, outputs, stride=1):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(16, outputs), nn.SiLU())

    downs = nn.ModuleList([block(4, 128), block(128, 256, 2), block(256, 512, 2)]).cuda().half()
    ups = nn.ModuleList([block(512 + 256, 256), block(256 + 128, 128)]).cuda().half()
    attention = nn.MultiheadAttention(512, 8, batch_first=True).cuda().half()
    noise_of, image = nn.Conv2d(128, 4, 1).cuda().half(), torch.randn(16, 4, 128, 128).cuda().half()

    @torch.no_grad()
    def step():
        levels = [image]
        for down in downs:
            levels.append(down(levels[-1]))
        state = levels.pop()
        tokens = state.flatten(2).mT
        state = state + attention(tokens, tokens, tokens, need_weights=False)[0].mT.reshape(state.shape)
        for up in ups:
            state = up(torch.cat([functional.interpolate(state, scale_factor=2), levels.pop()], 1))
        image.lerp_(noise_of(state), 0.01)

    return step, 20


def finetune(inputs):
    """Trains a small BERT on batches that are padded to their longest text."""
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 768, "num_hidden_layers": 3, "num_attention_heads": 12}
    model = BertForSequenceClassification(BertConfig(**sizes)).cuda().train()
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        tokens = torch.randint(1000, 20_000, (32, 16 * inputs.randint(6, 16))).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(tokens, labels=tokens[:, 0] % 2).loss
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step, 12


def speech(inputs):
    """Transcribes clips of any length with convolutions, and then spells a fixed number of letters with an LSTM."""
    encoder = nn.Sequential(nn.Conv1d(80, 512, 5, 2), nn.GELU(), nn.Conv1d(512, 512, 5, 2), nn.GELU()).cuda()
    cell, letters = nn.LSTMCell(512, 2048).cuda(), nn.Linear(2048, 512).cuda()
    window = torch.hann_window(400).cuda()

    @torch.no_grad()
    def step():
        clips = torch.randn(16, inputs.randint(20_000, 60_000)).cuda()
        spectra = torch.stft(clips, 400, 160, window=window, return_complex=True).abs()[:, :80].log1p()
        heard, state = encoder(spectra).mean(2), None
        for _ in range(12):
            state = cell(heard, state)
            heard = letters(state[0]).softmax(1)
        heard.argmax(1).tolist()

    return step, 16


def fluid(_):
    """Advances a flow by Fourier transforms, many small steps in a row."""
    curl = torch.fft.rfft2(torch.randn(2048, 2048).cuda())
    down, across = torch.fft.fftfreq(2048).cuda()[:, None], torch.fft.rfftfreq(2048).cuda()
    squares = (down**2 + across**2).clamp(1e-6)

    def step():
        stream = curl / squares
        slopes = [torch.fft.irfft2(1j * wave * field) for field in (stream, curl) for wave in (down, across)]
        curl.sub_(1e-6 * torch.fft.rfft2(slopes[0] * slopes[3] - slopes[1] * slopes[2])).mul_(1 - 1e-3 * squares)

    return step, 100


def citations(inputs):
    """Trains a graph network on sampled subgraphs, whose numbers of edges vary."""
    layers = nn.ModuleList(nn.Linear(1024, 512) for _ in range(3)).cuda()
    optimizer, features = torch.optim.RMSprop(layers.parameters()), torch.randn(20_000, 512).cuda()

    def step():
        sources, targets = torch.randint(20_000, (2, 10_000 * inputs.randint(6, 14)), device="cuda")
        state = features
        for layer in layers:
            gathered = torch.zeros_like(state).index_add(0, targets, state[sources])
            state = functional.normalize(layer(torch.cat([state, gathered], 1)).relu())
        optimizer.zero_grad()
        state.square().mean().backward()
        optimizer.step()

    return step, 16


def replay(_):
    """Serves a vision transformer from a CUDA graph, with each batch copied from pinned memory."""
    layer = nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True, norm_first=True)
    model = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).cuda().bfloat16().eval()
    patches = torch.randn(32, 196, 768).bfloat16().pin_memory()
    batch, graph = patches.cuda(), torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(batch)
        with torch.cuda.graph(graph):
            scores = model(batch).mean(1)

    def step():
        batch.copy_(patches, non_blocking=True)
        graph.replay()
        scores.float().softmax(1).topk(5).indices.tolist()

    return step, 60


def clusters(_):
    """Runs k-means, and checks after each round how far the centres have moved."""
    points = torch.randn(200_000, 128).cuda()
    centres = points[:256].clone()

    def step():
        nearest = torch.cdist(points, centres).argmin(1)
        sums = torch.zeros_like(centres).index_add_(0, nearest, points)
        moved = sums / torch.bincount(nearest, minlength=256).clamp(1)[:, None]
        (moved - centres).norm().item()
        centres.copy_(moved)

    return step, 50


def experts(_):
    """Trains a mixture of experts. The router decides how many tokens each one gets."""
    router = nn.Linear(1024, 6).cuda()
    layers = nn.ModuleList(nn.Sequential(nn.Linear(1024, 2048), nn.SiLU(), nn.Linear(2048, 1024)) for _ in range(6))
    optimizer = torch.optim.Adagrad([*router.parameters(), *layers.cuda().parameters()], 1e-4)
    tokens = torch.randn(8192, 1024).cuda()

    def step():
        weights, chosen = router(tokens).softmax(1).max(1)
        order = chosen.argsort()
        shares = tokens[order].split(torch.bincount(chosen, minlength=len(layers)).tolist())
        mixed = torch.cat([layer(own) for layer, own in zip(layers, shares, strict=True)]) * weights[order, None]
        optimizer.zero_grad()
        functional.smooth_l1_loss(mixed, tokens[order]).backward()
        optimizer.step()

    return step, 14


def retrieval(inputs):
    """Finds the nearest documents for batches of queries, which come in a few sizes."""
    documents = functional.normalize(torch.randn(400_000, 256, device="cuda")).half()
    encoder = nn.Sequential(nn.Linear(768, 768), nn.Tanh(), nn.LayerNorm(768), nn.Linear(768, 256)).cuda().half()

    @torch.no_grad()
    def step():
        queries = encoder(torch.randn(2 ** inputs.randint(5, 9), 768, device="cuda", dtype=torch.half))
        scores, found = (queries @ documents.T).topk(50)
        (documents[found] * queries[:, None]).sum(2).add(scores).argsort(1).cpu()

    return step, 40


def volume(_):
    """Renders views of a voxel grid by marching rays through it."""
    voxels, depths = torch.rand(1, 4, 192, 192, 192, device="cuda"), torch.linspace(0, 1, 96).cuda()[:, None]
    rays = functional.normalize(torch.randn(1, 256, 256, 1, 3, device="cuda"), dim=4)

    def step():
        samples = functional.grid_sample(voxels, rays * depths, align_corners=False)[0]
        opacity = samples[3].mul(0.05).neg().exp()
        (samples[:3] * (1 - opacity) * opacity.cumprod(2)).sum(3).clamp(0, 1).pow(1 / 2.2)

    return step, 60


# With what each is recorded: the operators' shapes, and marks for its steps.
PROGRAMS = {
    "diffusion": (diffusion, False, True),
    "finetune": (finetune, True, True),
    "speech": (speech, False, True),
    "fluid": (fluid, True, False),
    "citations": (citations, True, True),
    "replay": (replay, False, True),
    "clusters": (clusters, False, False),
    "experts": (experts, False, True),
    "retrieval": (retrieval, True, True),
    "volume": (volume, True, False),
}
WITH_RANDOM_INPUTS = ("finetune", "speech", "citations", "retrieval")
