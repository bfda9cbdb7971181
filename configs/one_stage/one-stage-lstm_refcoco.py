_base_ = "one-stage-bert_refcoco.py"

model = dict(
    language_model=dict(
        _delete_=True,
        type="LSTMLanguageModel",
        embedding_channels=512,
        dropout=0.2,
        input_layer=True,
        hidden_channels=512,
        bidirectional=True,
        max_tokens=20,
    )
)
custom_hooks = [dict(type="VocabularyHook")]
